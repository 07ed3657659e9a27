"""`--date`: dates as people write them."""

from datetime import UTC, datetime
from zoneinfo import ZoneInfo

import pytest
from hypothesis import given
from hypothesis import strategies as st

from gele_ray import InputError
from gele_ray.data.readers.dates import holds_dates, read_dates

NEW_YEAR = datetime(2021, 1, 1)
FORMS = [
    *("%Y-%m-%d", "%Y/%m/%d %H:%M", "%Y%m%d", "%d/%m/%Y", "%m/%d/%Y %I:%M %p", "%d.%m.%Y"),
    *("%d %b %Y", "%B %d, %Y", "%d-%b-%Y", "%a %b %d %H:%M:%S +0000 %Y", "%a, %d %b %Y %H:%M GMT"),
    *("%Y-%m-%dT%H:%M:%S.%fZ", "%H:%M %d-%m-%Y", "%Y.%m.%d", "%d %m %Y", "%m %d %Y", "%d%m%Y"),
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
        (["03 04 2024"], "'03 04 2024' could be 03 April 2024 .dmy. or 04 March 2024 .mdy."),
        (["03042024"], "dmy or mdy"),
        (["24-Mar-05"], "24 March 2005 .dmy. or 05 March 2024 .ymd.*--date-order dmy or ymd"),
        (["201103"], "or March 2011.*write a month as 2011-03"),
        (["13 Mar 75", "13 Mar 55"], "line 3: '13 Mar 55' .*either century.*four digits"),
        (["2021-03-25", "2021-03-25 10:00 IST"], "line 3.*'IST'.*Write the offset"),
        (["2021-03-25 10:00 CST"], "'CST'.*Write the offset"),
        (["2021-03-25 10:00 CET+1"], "Write the offset"),
        (["2021-03-25 10:00 Europe/Atlantis"], "Write the offset"),
        (["202103251030", "202113251030"], "line 3.*no date"),
        (["2021032510", "2021032610", "2021132510"], "line 4.*no date"),
        (["250320211030"], "no date"),
        (["250321", "10421"], "line 3.*lack a first 0"),
        (["2021-25-03"], "no date"),
        (["2021-03-25 10.5"], "no date"),
        (["2021-03-25+02:00"], "no date"),
        (["Mar-21"], "no date"),
        (["0325"], "no date"),
    ],
)
def test_what_is_open_or_wrong_gets_a_message(values, message):
    with pytest.raises(InputError, match=message):
        read(*values)


def test_the_order_can_be_given():
    assert read("03/04/21", order="mdy") == [datetime(2021, 3, 4)]
    assert read("03/04/21", order="ymd") == [datetime(2003, 4, 21)]


@pytest.mark.parametrize(
    ("order", "form"),
    [
        *(("dmy", form) for form in ("%d %m %Y", "%d %m %y", "%d-%b-%y", "%d%m%y", "%d%m%Y")),
        *(("mdy", form) for form in ("%m %d %Y", "%m.%d.%y", "%b %d %y", "%d %B %y", "%m%d%y")),
        *(("ymd", form) for form in ("%y %m %d", "%y-%b-%d", "%y%m%d", "%y/%m/%d %H.%M")),
        *((order, form) for order in ("dmy", "mdy", "ymd") for form in ("%Y/%m/%d", "%d %b %Y")),
    ],
)
def test_a_given_order_holds_in_every_form(order, form):
    days = [datetime(2005, 3, 4), datetime(2024, 3, 5), datetime(1975, 12, 31)]
    assert read(*(day.strftime(form) for day in days), order=order) == days


def test_a_date_against_the_given_order_is_not_turned_around():
    for value in ("25 03 2021", "25/03/21", "25032021"):
        with pytest.raises(InputError, match="no date when read month first, as --date-order"):
            read(value, order="mdy")


def test_a_century_does_not_follow_from_today():
    years = [time.year for time in read("13 Mar 69", "13 Mar 75", "13 Mar 99", "13 Mar 39")]
    assert years == [1969, 1975, 1999, 2039]


@pytest.mark.parametrize(
    "form",
    [
        *("%Y-%m-%d %H.%M.%S", "%Y-%m-%dT%H.%M.%SZ", "%Y-%m-%d-%H.%M.%S.%f", "%d.%m.%Y %H.%M.%S"),
        *("%d-%b-%Y %I.%M.%S %p", "%Y-%m-%d_%H-%M-%S", "%Y%m%dT%H%M%S", "%Y%m%d%H%M%S"),
        *("%d/%b/%Y:%H:%M:%S +0000", "%B %d, %Y at %I:%M:%S\N{NARROW NO-BREAK SPACE}%p"),
        *("%Y-%m-%d %H.%M", "%Y%m%d%H%M", "%d/%m/%Y %Hh%M", "%Y%m%d%H", "%d %B %Y %I%p"),
    ],
)
def test_times_of_day_in_every_form(form):
    values = [time.strftime(form) for time in (datetime(2021, 3, 25, 22, 15, 30), NEW_YEAR)]
    expected = [datetime.strptime(value, form).replace(tzinfo=None) for value in values]
    assert read(*values) == expected and expected[0].hour == 22


@pytest.mark.parametrize(
    ("zone", "hour"),
    [
        *(("UTC+2", 10), ("GMT-5", 17), ("UTC +02:00", 10), ("(UTC+02)", 10), ("utc", 12)),
        *(("+0800 CST", 4), ("\N{MINUS SIGN}03:00", 15), ("GMT+0100 (Central European Time)", 11)),
        *(("+01:00[Europe/Paris]", 11), ("America/New_York", 16)),
    ],
)
def test_an_offset_is_east_of_greenwich(zone, hour):
    assert read(f"2021-03-25 12:00 {zone}") == [datetime(2021, 3, 25, hour)]


@pytest.mark.parametrize(
    "place",
    [
        *("America/New_York", "America/Chicago", "America/Denver", "America/Los_Angeles"),
        *("Europe/London", "Europe/Lisbon", "Europe/Berlin", "Europe/Athens", "Europe/Moscow"),
        *("Asia/Tokyo", "Australia/Sydney", "Australia/Adelaide", "Pacific/Auckland"),
    ],
)
@pytest.mark.parametrize("form", ["%Y-%m-%d %H:%M %Z", "%a %b %d %H:%M:%S %Z %Y"])
def test_a_zones_name_means_what_the_time_zone_database_says(place, form):
    times = [NEW_YEAR, datetime(2021, 7, 1, 12)]
    local = (time.replace(tzinfo=UTC).astimezone(ZoneInfo(place)) for time in times)
    assert read(*(time.strftime(form) for time in local)) == times


def test_digits_are_unix_times_or_months_as_the_column_shows():
    times = [datetime(1999, 5, 1, 8), datetime(2021, 3, 25, 9), datetime(2034, 2, 20, 7)]
    for ticks in (1, 1000):
        counts = (int(time.replace(tzinfo=UTC).timestamp()) * ticks for time in times)
        assert read(*map(str, counts)) == times
    assert read("201103", "202403.0") == [datetime(2011, 3, 1), datetime(2024, 3, 1)]


def test_only_dates_are_offered_as_dates():
    assert holds_dates("sent", [f"2021-03-2{n} 10:00 IST" for n in range(3)])
    assert not holds_dates("version", ["1.2.3", "1.2.4", "1.3.0"])
    assert not holds_dates("subject", [f"{n}:30 meeting" for n in range(3)])
