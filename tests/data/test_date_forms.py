"""`--date`: dates as people write them."""

from datetime import datetime

import pytest
from hypothesis import given
from hypothesis import strategies as st

from gele_ray import InputError
from gele_ray.data.readers.dates import read_dates

FORMS = [
    *("%Y-%m-%d", "%Y/%m/%d %H:%M", "%Y%m%d", "%d/%m/%Y", "%m/%d/%Y %I:%M %p", "%d.%m.%Y"),
    *("%d %b %Y", "%B %d, %Y", "%d-%b-%Y", "%a %b %d %H:%M:%S +0000 %Y", "%a, %d %b %Y %H:%M GMT"),
    *("%Y-%m-%dT%H:%M:%S.%fZ", "%H:%M %d-%m-%Y", "%Y.%m.%d"),
]


def read(*values, order=None):
    found = read_dates({value: line for line, value in enumerate(values, 2)}, order, "f.csv")
    return [found[value] for value in values]


@given(
    st.lists(st.dates(datetime(1980, 1, 1).date(), datetime(2040, 1, 1).date())),
    st.sampled_from(FORMS),
)
def test_a_column_in_one_form_gives_its_dates(days, form):
    days = [*days, datetime(2021, 3, 25).date()]  # which tells the order
    assert [time.date() for time in read(*(day.strftime(form) for day in days))] == days


@pytest.mark.parametrize(
    "value",
    ["1616630400", "1616630400000", "44280", "2021-03-25T02:00+02:00", "25th of March 2021"],
)
def test_numbers_and_time_zones(value):
    assert read(value, "", "N/A") == [datetime(2021, 3, 25), None, None]


@pytest.mark.parametrize(
    ("values", "message"),
    [
        (["03/04/2021", "05/06/2021"], "line 2.*03 April 2021 .dmy. or 04 March.*dmy or mdy"),
        (["21-03-25", "22-04-13"], "dmy or ymd"),
        (["25/03/2021", "03/26/2021"], "line 3.*one order"),
        (["2021-03-25", "March 3"], "line 3.*no date with a year"),
        (["2021-02-30"], "no date"),
        (["17"], "no date"),
    ],
)
def test_what_is_open_or_wrong_gets_a_message(values, message):
    with pytest.raises(InputError, match=message):
        read(*values)


def test_the_order_can_be_given():
    assert read("03/04/21", order="mdy") == [datetime(2021, 3, 4)]
    assert read("03/04/21", order="ymd") == [datetime(2003, 4, 21)]
