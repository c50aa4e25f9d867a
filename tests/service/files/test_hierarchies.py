"""Exports with several levels, in several languages, and appended to each other."""

from datetime import date, timedelta

import polars as pl
import pytest
from babel.dates import format_date
from click.testing import CliRunner

from ctronline.errors import InputError
from ctrstream.cli import main
from ctrstream.files.dates import read_date
from ctrstream.files.reading import read_chunks
from ctrstream.files.vocabulary import DATE_LOCALES
from ctrstream.settings import Settings


@pytest.fixture
def read(tmp_path):
    def rows(*lines, **settings):
        (path := tmp_path / "export.csv").write_bytes("\n".join(lines).encode(settings.get("encoding", "utf-8")))
        return pl.concat(chunk.frame for chunk in read_chunks(path, Settings(**settings)))

    return rows


def test_the_finest_level_is_the_ad_and_only_a_repeated_name_is_qualified(read):
    frame = read(
        "Campaign name,Ad set name,Ad name,Placement,Day,Impressions,Link clicks",
        "Sale,North,Clip,Feed,2026-05-01,10,1",
        "Sale,North,Clip,Reels,2026-05-01,20,1",
        "Sale,South,Clip,Feed,2026-05-01,30,1",
        "Sale,South,Own\xa0one,Feed,2026-05-01,40,1",
        "Sale,South,Own one,Feed,2026-05-02,50,1",
        "Sale,South,-,Feed,2026-05-02,7,0",
    )
    assert frame["ad_id"].to_list() == [*["Sale|North|Clip"] * 2, "Sale|South|Clip", "Own one", "Own one", "-"]
    assert frame["labels"][2] == '{"campaign":"Sale","ad_set":"South"}'


@pytest.mark.parametrize(
    ("header", "ids"),
    [
        (",_id,campaign_id", ["c", "c", "d"]),
        (",id,Campaign", ["c", "c", "d"]),
        ("index,Campaign name,Campaign ID", ["c", "c", "d"]),
        ("Unnamed: 0,Creative,Insertion Order", ["r0", "r1", "r2"]),
        (",Nom de la publicité,Nom de la campagne", ["r0", "r1", "r2"]),
        (",_id,キャンペーン名", ["c", "c", "d"]),
    ],
)
def test_a_row_key_is_never_the_id(read, header, ids):
    rows = [f"{n},r{n},{name},2026-05-0{n + 1},10,1" for n, name in enumerate("ccd")]
    assert read(f"{header},date,impressions,clicks", *rows)["ad_id"].to_list() == ids


@pytest.mark.parametrize(
    "header",
    [
        "segments.date,segments.hour,ad_group.name,metrics.impressions,metrics.clicks",
        "Dimension.DATE,Dimension.HOUR,Dimension.LINE_ITEM_NAME,Column.AD_SERVER_IMPRESSIONS,Column.AD_SERVER_CLICKS",
        "date_start,hourly_stats_aggregated_by_advertiser_time_zone,adset_name,impressions,inline_link_clicks",
        "Berichtsstart,Tageszeit (Zeitzone des Werbekontos),Name der Anzeigengruppe,Impressionen,Link-Klicks",
        "Día,Hora del día,Nombre del anuncio,Impresiones,Clics en el enlace",
        "День,Час,Название кампании,Показы,Клики",
        "Dia,Hora,Anuncio,Impressoes,Cliques",
        "GÜN,SAAT,KAMPANYA ADI,GÖSTERİM,TIKLAMALAR",
        "Ngày,Giờ,Tên quảng cáo,Lượt hiển thị,Lượt click vào liên kết",
        "metric_date,hour,creative_id,impression_count,click_count",
    ],
)
def test_platforms_headings(read, header):
    frame = read(header, "2026-05-01,13,a,10,1").select("ad_id", "timestamp", "impressions", "clicks")
    assert frame.rows() == [("a", "2026-05-01T13:00:00", 10, 1)]


@pytest.mark.parametrize("language", DATE_LOCALES)
def test_dates_as_each_language_writes_them(language):
    for day in (date(2026, 1, 13) + timedelta(29 * n) for n in range(13)):
        for style in ("full", "long", "EEE, d MMM y" if language not in ("ja", "zh", "ko") else "y年M月d日(EEE)"):
            assert set(read_date(text := format_date(day, style, language)).values()) == {day.isoformat()}, text


@pytest.mark.parametrize(("encoding", "name"), [("windows-1252", "Café €"), ("shift-jis", "春の広告")])
def test_other_encodings(read, tmp_path, encoding, name):
    assert read("Day,Ad,Impr.,Clicks", f"2026-05-01,{name},9,1", encoding=encoding)["ad_id"].to_list() == [name]
    with pytest.raises(InputError, match=f"--encoding {encoding}"):
        list(read_chunks(tmp_path / "export.csv", Settings()))


def test_twin_columns_must_agree(read):
    lines = ["Day,Clicks,Impr.,Clicks", "2026-05-01,1,9,1"]
    assert read(*lines)["clicks"].to_list() == [1]
    with pytest.raises(InputError, match="'Clicks', and differ on line 3"):
        read(*lines, "2026-05-02,1,9,2")


def test_an_appended_export_is_named_but_segments_are_not(read):
    header = "Day,Ad,Device,Impr.,Clicks"
    rows = [f"2026-05-0{day},a,phone,{100 + day},1" for day in range(1, 6)]
    with pytest.raises(InputError, match="from line 7 on repeat those from line 3 on"):
        read(header, *rows, *rows[1:4])
    with pytest.raises(InputError, match="line 8, below a second header"):
        read(header, *rows, header, "2026-05-05,a,phone,900,4")
    assert read(header, *[f"2026-05-01,a,phone,{size},0" for size in (7, 9, 8, 7, 9, 8)]).height == 6
    assert read(header, *rows, *rows, mode="add").height == 10
    assert read(header, *rows, header, *(row.replace("phone", "tablet") for row in rows)).height == 10


def test_one_refusal_has_a_command_and_a_run_says_what_it_took(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "a b.csv").write_text("Ad,Link clicks,Clicks (all),Seen,When,Hour of day\nx,1,2,30,2026-05-01,13\n")
    given = ["run", "a b.csv", "--out", "o.csv"]
    refusal = CliRunner().invoke(main, given).output
    assert refusal.index("no date") < refusal.index("for impressions") < refusal.index("could be any of")
    flags = "--timestamp-field COLUMN --impressions-field COLUMN --clicks-field 'Link clicks'"
    assert refusal.strip().endswith(f"ctronline run 'a b.csv' --out o.csv {flags}")
    flags = ["--timestamp-field", "When", "--impressions-field", "Seen", "--clicks-field", "Link clicks"]
    said = CliRunner().invoke(main, given + flags).output
    assert "Took 'Ad' as ad_id, 'When' as timestamp, 'Hour of day' as hour, 'Seen' as impressions" in said
    assert "--interval hour" in said
