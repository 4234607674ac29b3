"""Dates to steps and back. One calendar, found from the data, serves a whole panel."""

from posterity.calendars.calendar import Calendar
from posterity.calendars.inference import calendar_from_json, calendar_of, infer_calendar, row_calendar

__all__ = ["Calendar", "calendar_from_json", "calendar_of", "infer_calendar", "row_calendar"]
