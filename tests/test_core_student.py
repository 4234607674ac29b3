"""The Student t and the three questions, against scipy."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

from posterity import PosterityError, StudentT

LOCATION = np.array([1.0, -2.0, 30.0])
MATRIX = np.array([[4.0, 1.0, -1.0], [1.0, 2.0, 0.5], [-1.0, 0.5, 9.0]])
SCALE = np.sqrt(np.diag(MATRIX))


@pytest.mark.parametrize("df", [0.5, 1, 4.5, 1e9, np.inf])
def test_the_three_questions(df):
    student, margins = StudentT(LOCATION, MATRIX, df), stats.t(df, LOCATION, SCALE)
    assert_allclose(student.interval(0.8).T, margins.interval(0.8))
    assert_allclose(student.quantile([0.01, 0.7]).T, margins.ppf([[0.01], [0.7]]))
    assert_allclose(student.quantile(0.5), LOCATION)
    assert_allclose(student.probability(above=50), margins.sf(50))
    assert_allclose(student.probability(below=[0, 1, 2]), margins.cdf([0, 1, 2]))
    assert_allclose(student.probability(above=-1, below=29), margins.cdf(29) - margins.cdf(-1))


def test_density_and_marginals(rng):
    student, x = StudentT(LOCATION, MATRIX, 5), rng.normal(size=(2, 4, 3))
    assert_allclose(student.logpdf(x), stats.multivariate_t(LOCATION, MATRIX, 5).logpdf(x))
    assert_allclose(student[-1].logpdf([0, 31]), stats.t(5, 30, 3).logpdf([0, 31]))
    assert_allclose(student[1].interval(), student.interval()[1])
    assert_allclose(student[[2, 0]].scale_matrix, [[9, -1], [-1, 4]])
    assert_allclose(student[:2].logpdf([0, 0]), stats.multivariate_t(LOCATION[:2], MATRIX[:2, :2], 5).logpdf([0, 0]))
    assert [margin.location for margin in student] == LOCATION.tolist()
    assert_allclose(StudentT(30, 9, 5).interval(), student[2].interval())
    assert student[0].sample(7).shape == (7,)


def test_one_chi_squared_stretches_a_whole_draw():
    apart = StudentT(LOCATION, MATRIX, 4).sample(20_000, seed=0) - LOCATION
    distance = np.sum(apart @ np.linalg.inv(MATRIX) * apart, axis=1)
    assert stats.kstest(distance / 3, stats.f(3, 4).cdf).pvalue > 0.01


def test_units_far_apart_keep_their_digits():
    units = np.array([1e-12, 1, 1e12])
    student = StudentT(LOCATION * units, MATRIX * np.outer(units, units), 5)
    assert_allclose(student.logpdf(units), StudentT(LOCATION, MATRIX, 5).logpdf([1, 1, 1]))


def test_a_singular_t_has_draws_but_no_density():
    student = StudentT([0, 0, 5], [[1, 2, 0], [2, 4, 0], [0, 0, 0]], 5)
    draws = student.sample(10, seed=0)
    assert_allclose(draws[:, 1], 2 * draws[:, 0])
    assert_array_equal(draws[:, 2], 5)
    with pytest.raises(PosterityError, match="singular"):
        student.logpdf([0, 0, 5])


def test_a_long_table_is_cut_short():
    student = StudentT(np.zeros(100), np.eye(100), 5)
    assert repr(student).startswith("Student t with 5 degrees of freedom")
    assert "and 60 more" in repr(student)
    assert student._repr_html_().count("<tr>") == 42


@pytest.mark.parametrize(
    ("ask", "message"),
    [
        (lambda t: t.interval(95), "such as 0.95"),
        (lambda t: t.interval([0.8, 0.9]), "one fraction"),
        (lambda t: t.quantile([0.5, 1]), "between 0 and 1"),
        (lambda t: t.quantile("median"), "text"),
        (lambda t: t.probability(), "needs a threshold"),
        (lambda t: t.probability(above=2, below=1), "swap"),
        (lambda t: t.probability(above=np.nan), "NaN"),
        (lambda t: t.probability(above=[1, 2]), "one for each"),
        (lambda t: t[[0, 0]], "distinct"),
        (lambda t: StudentT([0, 0], np.eye(3), 5), "shape"),
        (lambda t: StudentT([0, 0], [[1, 2], [2, 1]], 5), "semidefinite"),
        (lambda t: StudentT([0, 0], [[1, 0.5], [0, 1]], 5), "symmetric"),
        (lambda t: StudentT(0, -1e-20, 5), "semidefinite"),
        (lambda t: StudentT(0, 1, 0), "above 0"),
    ],
)
def test_bad_arguments_are_refused(ask, message):
    with pytest.raises(PosterityError, match=message):
        ask(StudentT(LOCATION, MATRIX, 5))
