import gzip

import pytest
from click.testing import CliRunner

from ctrstream.cli import main
from ctrstream.files import headings
from ctrstream.files.columns import Column
from ctrstream.files.tables import read_table
from ctrstream.settings import Settings
from tests.service.files.file_cases import HEADER

pytestmark = pytest.mark.usefixtures("_any_blocks")

ROWS = [("Total Fitness", "2024-02-01", 9380, 17), ("Shoes", "2024-02-13", 1366, 0)]

GOOGLE = """Campaign report
"February 1, 2024 - February 13, 2024"
Day,Campaign,Impr.,Clicks,CTR
2024-02-01,Total Fitness,"9,380",17,0.18%
2024-02-13,Shoes,"1,366", --, --
Total: Campaigns, --,"10,746",17,0.16%
2024-02-01,Total: Account,"9,999",20,0.20%
"""
GOOGLE_STATUS_FIRST = """Campaign status,Day,Campaign,Impr.,Clicks
Enabled,2024-02-01,Total Fitness,9380,17
Paused,2024-02-13,Shoes,1366,0
Total: Search,2024-02-01, --,9380,17
"""
GOOGLE_FRENCH = """Rapport sur les campagnes
1 février 2024 - 13 février 2024
Jour\tCampagne\tImpr.\tClics
2024-02-01\tTotal Fitness\t9\u202f380\t17
2024-02-13\tShoes\t1\u00a0366\t0
Total\u00a0: compte\t --\t10 746\t17
"""
META = """\ufeffReporting starts,Reporting ends,Ad name,Impressions,Link clicks
2024-02-01,2024-02-13,,10746,17
2024-02-01,2024-02-01,Total Fitness,9380,17
\ufeffReporting starts,Reporting ends,Ad name,Impressions,Link clicks
2024-02-13,2024-02-13,Shoes,1366,
"""
META_BY_DAY = """Ad name,Day,Impressions,Clicks (all),Reporting starts,Reporting ends
,,10746,17,2024-02-01,2024-02-13
Total Fitness,2024-02-01,9380,17,2024-02-01,2024-02-13
Shoes,2024-02-13,1366,,2024-02-01,2024-02-13
"""
AMAZON = """Start Date,Date,Campaign Name,Type,Last Year Impressions,Impressions,Last Year Clicks,Clicks
"Jan 1, 2020","Feb 1, 2024",Total Fitness,Sponsored,5,9380,4,17
"Jan 1, 2020","Feb 13, 2024",Shoes,Sponsored,5,1366,4,0
"""
MICROSOFT = """"Report Name: Campaigns"
"Report Time: 2/1/2024,2/13/2024"
"Rows: 2"

"TimePeriod","CampaignName","Impressions","Clicks"
"2/1/2024","Total Fitness","9380","17"
"2/13/2024","Shoes","1366","0"
"Total","-","10746","17"

"©2024 Microsoft Corporation. All rights reserved. "
"""
PINTEREST = """Report,Weekly
Account,12345
,,,

Date;ignored
Currency,USD
Date,Campaign name,Impressions,Pin clicks
2024/02/01,Total Fitness,9380,17
2024/02/13,Shoes,1366,-
"""
EXPORTS = [GOOGLE, GOOGLE_STATUS_FIRST, GOOGLE_FRENCH, META, META_BY_DAY, AMAZON, MICROSOFT, PINTEREST]


@pytest.mark.parametrize("export", EXPORTS, ids=range(len(EXPORTS)))
def test_an_export_reads_like_a_clean_file(read, export):
    assert read.clean(export) == ROWS


def test_encodings_line_ends_and_gzip(read):
    utf16 = GOOGLE_FRENCH.replace("\n", "\r\n").encode("utf-16")
    assert read.clean(utf16) == read.clean(gzip.compress(utf16), "REPORT.CSV.GZ") == ROWS
    assert read.clean(GOOGLE.replace("\n", "\r").rstrip()) == ROWS


@pytest.mark.parametrize("export", [GOOGLE, META, META_BY_DAY, MICROSOFT], ids=range(4))
def test_exports_pasted_together(read, export):
    assert "a second export" in read.refusal(export + export)
    assert read.clean(export + export, mode="add") == ROWS + ROWS


def test_a_second_table_with_other_columns_is_refused(read):
    content = HEADER + "a,2024-01-01,10,1\nad_id,timestamp,clicks,impressions\na,2024-01-02,1,10\n"
    assert "line 3 starts a table with other columns" in read.refusal(content)


@pytest.mark.parametrize("header", ["Date,Clicks,Impressions", "日付,クリック数,表示回数", "日期,点击次数,展示"])
def test_a_file_without_ids_is_one_ad(read, header):
    content = f"{header},CTR\n2024-02-01,3,40,7.5%\n2024-02-02,1,50,2%\n,4,90,4.4%\n"
    assert read.clean(content, "Dates.csv") == [("Dates", "2024-02-01", 40, 3), ("Dates", "2024-02-02", 50, 1)]


@pytest.mark.parametrize("rows", ["7,2024-02-01,10,1\n8,2024-02-01,20,2\n", "x,2024-02-01,10,1\ny,2024-02-02,20,2\n"])
def test_ads_under_an_unknown_heading_are_not_merged(read, rows):
    content = "Product,Date,Impressions,Clicks\n" + rows
    assert "--ad-id-field" in read.refusal(content)
    assert len({row[0] for row in read.clean(content, ad_id_field="product")}) == 2
    assert {row[0] for row in read.clean(content, one_ad="all")} == {"all"}


@pytest.mark.parametrize("names", [("Link clicks", "Clicks (all)"), ("Pin clicks", "Outbound clicks")])
def test_two_kinds_of_clicks_need_a_choice(read, names):
    content = f"Day,Ad name,Impressions,{','.join(names)}\n2024-02-01,a,100,3,8\n"
    assert "--clicks-field" in read.refusal(content)
    assert read.clean(content, clicks_field=names[1]) == [("a", "2024-02-01", 100, 8)]
    assert "'Clikcs'" in read.refusal(content, clicks_field="Clikcs")


def test_a_decoy_alone_is_not_taken(read):
    message = read.refusal("Start Date,Campaign,Impressions,Last Year Clicks\n2024-02-01,a,100,3\n")
    assert message.index("--timestamp-field") < message.index("--clicks-field")


def test_two_levels_of_id_can_be_joined(read):
    content = "Day,Campaign,Ad,Impr.,Clicks\n2024-02-01,a|b,c,10,1\n2024-02-01,a,b|c,20,2\n2024-02-01,a,,5,0\n"
    assert [row[0] for row in read.clean(content)] == ["c", "b|c", "-"]
    assert [row[0] for row in read.clean(content, ad_id_field="Campaign,Ad")] == ["a\\|b|c", "a|b\\|c", "a|-"]


@pytest.mark.parametrize("hour", ["13", "13:00", "1 PM", "13:00:00 - 13:59:59", "13:00-14:00", "2024-02-13 13:00:00"])
def test_a_date_and_an_hour_column(read, hour):
    content = f"Day,Hour of day,Campaign,Impr.,Clicks\n2/13/2024,{hour},a,10,1\n2/13/2024,0,a,5,0\n2/13/2024,24,a,5,0\n"
    assert read(content) == [("a", "2024-02-13T13:00:00", 10, 1), ("a", "2024-02-13T00:00:00", 5, 0)]
    assert list(read.problems) == [4]


def test_a_row_that_covers_a_period_is_not_a_day(read):
    assert read("Reporting starts,Reporting ends,Ad name,Impressions,Clicks\n2024-02-01,2024-02-13,a,10,1\n") == []
    assert "several days" in read.problems[2]


@pytest.mark.parametrize("label", ["Total", "Gesamt: Konto", ""])
def test_dated_totals_are_known_by_their_sums(read, label):
    content = HEADER + f"a,2024-02-01,10,1\nb,2024-02-01,20,2\n{label},2024-02-01,30,3\n"
    assert [row[0] for row in read.clean(content)] == ["a", "b"]


@pytest.mark.parametrize("name", ["Total", "Total: Fitness", "Summary"])
def test_an_ad_may_be_called_total(read, name):
    assert read.clean(HEADER + f"a,2024-02-01,10,1\n{name},2024-02-01,4,0\nTotal,,14,1\n")[1:] == [
        (name, "2024-02-01", 4, 0)
    ]
    larger = HEADER + f"a,2024-02-01,10,1\n{name},2024-02-01,40,2\n"
    assert "--totals" in read.refusal(larger)
    assert [len(read.clean(larger, totals=choice)) for choice in ("skip", "keep")] == [1, 2]


def test_a_twin_of_the_only_ad_is_not_dropped_in_silence(read):
    assert "--totals" in read.refusal(HEADER + "a,2024-02-01,10,1\nTotal,2024-02-01,10,1\n")
    assert len(read(HEADER + "a,2024-02-01,10,1\n,2024-02-01,10,1\n")) == 1
    assert read.problems == {3: "BAD_ID"}


def test_totals_stay_out_when_all_ads_are_added_up(read):
    assert read.clean(GOOGLE, one_ad="all") == [("all", *row[1:]) for row in ROWS]


def test_other_commands_describe_their_own_columns(tmp_path):
    path = tmp_path / "terms.csv"
    path.write_text(
        'Search terms report\nSearch term,Clicks,Impr.\ntotal,1,"1,200"\nred shoes, --,3000\n'
        "Search term,Clicks,Impr.\n007,2,9\nTotal: Search terms,3,4209\nExported today\n"
    )
    columns = [Column("query", "id", ("search term",), required=True), headings.IMPRESSIONS, headings.CLICKS]
    rows = [row for chunk in read_table(path, columns, Settings()) for row in chunk.frame.rows()]
    assert rows == [("total", 1200, 1), ("red shoes", 3000, None), ("007", 9, 2)]


def test_run_gives_the_same_estimates_and_reports_lines(tmp_path):
    def run(content):
        (tmp_path / "in.csv").write_text(content, "utf-8")
        result = CliRunner().invoke(main, ["run", str(tmp_path / "in.csv"), "--out", str(tmp_path / "out.csv")])
        return result, (tmp_path / "out.csv").read_text()

    clean, expected = run(HEADER + "".join(",".join(map(str, row)) + "\n" for row in ROWS))
    result, estimates = run(GOOGLE.replace("CTR\n", "CTR\n2024-02-02,Total Fitness,1,200,3,0%\n"))
    assert (clean.exit_code, result.exit_code, estimates) == (0, 3, expected)
    assert "line 4: the row has 6 cells" in " ".join(result.output.split())
