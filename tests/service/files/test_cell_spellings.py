import pytest

from tests.service.files.file_cases import HEADER


def with_times(*times):
    return HEADER + "".join(f'a,"{time}",10,1\n' for time in times)


def with_impressions(*counts):
    return HEADER + "".join(f'a,2024-01-01,"{count}",1\n' for count in counts)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        *(
            (text, "2024-01-31")
            for text in (
                *("31/01/2024", "1/31/2024", "31.1.2024", "2024/1/31", "1/31/24", "31-Jan-24", " 2024-01-31 "),
                *("Jan 31, 2024", "Wed, January 31st, 2024", "31 janv. 2024", "2024年1月31日", "2024. 1. 31."),
            )
        ),
        ("1/31/2024 12:30 AM", "2024-01-31T00:30:00"),
        ("Jan 31, 2024, 1:05:09\u202fPM", "2024-01-31T13:05:09"),
        ("2024-01-31 9:00", "2024-01-31T09:00:00"),
        ("2024-01-31 09:00:00 UTC", "2024-01-31T09:00:00Z"),
        ("31/01/2024 09:00 +09:00", "2024-01-31T09:00:00+09:00"),
        ("2024-01-31|7", "2024-01-31T07:00:00"),
        ("02/02/2024", "2024-02-02"),
    ],
)
def test_date_spellings(read, text, expected):
    assert read.clean(with_times(text))[0][1] == expected


def test_standard_times_pass_untouched(read):
    times = ["2024-01-31", "2024-01-31 09:00", "2024-01-31T09:00:00.5+0900", "20240131", "1706691600123", "2024-W05-3"]
    assert [row[1] for row in read.clean(with_times(*times, "Jan 31, 2024"))] == [*times, "2024-01-31"]


@pytest.mark.parametrize("text", ["2024-02-30", "31/31/2024", "Jan 2024", "1/31/2024 9:00 PST", "45322", "soon", ""])
def test_unreadable_times_are_reported(read, text):
    assert len(read(with_times("2024-01-01", text))) == 1
    assert read.problems == {3: "BAD_TIMESTAMP"}


@pytest.mark.usefixtures("_any_blocks")
def test_the_whole_file_settles_the_date_order(read):
    early = ["01/02/2024"] * 4
    assert read.clean(with_times(*early, "13/02/2024"))[0][1] == "2024-02-01"
    assert read.clean(with_times(*early, "01/13/2024"))[0][1] == "2024-01-02"
    assert read.clean(with_times(*early), date_order="mdy")[0][1] == "2024-01-02"
    assert "line 2" in (message := read.refusal(with_times(*early)))
    assert "--date-order dmy (for 2024-02-01)" in message
    assert "--date-order" in read.refusal(with_times("13/02/2024", *early, "02/13/2024"))
    assert "--date-order ymd" in read.refusal(with_times("24/01/13"))


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        *((text, 1234567) for text in ("1,234,567", "1.234.567", "1 234 567", "1'234'567", "12,34,567", "1234567.0")),
        *((text, 1200) for text in ("1,200", " 1200 ", "1.2E+03", "1.200,00", "1,200.00", "\uff11\uff1200", "+1200")),
        *((text, None) for text in ("", " ", " --", "-", "\u2014", "NaN")),
        ("1,000", 1000),
        ("-1,200", -1200),
    ],
)
def test_count_spellings(read, text, expected):
    assert read.clean(with_impressions(text))[0][2] == expected


@pytest.mark.parametrize("text", ["1.5", "1,5", "12,34", "1 2", "n/a", "inf", "#REF!", "<10", "5%", "9" * 30])
def test_unreadable_counts_are_reported(read, text):
    assert len(read(with_impressions(5, text))) == 1
    assert read.problems == {3: f"impressions must be a whole number, not '{text}'"}


@pytest.mark.usefixtures("_any_blocks")
def test_the_whole_file_settles_the_decimal_mark(read):
    assert "line 3: '9.380'" in (message := read.refusal(with_impressions(5, "9.380")))
    assert "--decimal-mark" in message
    assert "--decimal-mark" in read.refusal(with_impressions("1,000", 5, 5, "2.000"))
    assert read.clean(with_impressions("9.380"), decimal_mark="comma")[0][2] == 9380
    assert read.clean(with_impressions("9.000", 5, 5, 5, "1.000.000"))[0][2] == 9000
    assert read.clean(with_impressions("9.000", 5, 5, 5, "1234.000"))[0][2] == 9
    assert read.clean("Tag;Kampagne;Impr.;Klicks;CTR\n2024-01-01;a;9.380;17;0,18 %\n")[0][2] == 9380


def test_a_blank_count_in_an_export_is_zero_unless_the_row_has_a_type(read):
    content = "ad_id,day,impressions,clicks,type,event_id\na,2024-01-01,5,,,007\na,2024-01-01,,--,click,\n"
    assert [row[2:] for row in read.clean(content)] == [(5, 0), (None, None)]
    assert read.frames[0]["event_id"].to_list() == ["007", None]


def test_ids_stay_exact(read):
    ids = ["007", "7", "12345678901234567890", "12345678901234567891", "1e5", "広告", "{a}:b", "A", "a", "null", "NA"]
    assert [row[0] for row in read.clean(HEADER + "".join(f"{name},2024-01-01,1,0\n" for name in ids))] == ids


def test_an_id_that_a_spreadsheet_rounded_is_reported(read):
    assert read(HEADER + "1.20203E+17,2024-01-01,1,0\n") == []
    assert "rounded" in read.problems[2]
