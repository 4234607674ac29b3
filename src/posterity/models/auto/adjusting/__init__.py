"""What is taken out of a series before it is forecast, besides the effects of added terms."""
