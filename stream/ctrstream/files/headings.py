"""What the ad platforms call the columns of an event. Only whole headings match, so `Last Year Clicks` never does."""

from ctrstream.files.columns import Column

AD_ID = Column(
    "ad_id",
    "id",
    (
        "id|ad|ad name|creative|creative id|creative name|banner|banner id|pin id|promoted pin id|promoted pin name"
        "|ad group|ad group id|ad group name|ad set|ad set id|ad set name|line item|line item id|line item name"
        "|campaign|campaign id|campaign name|keyword|keyword id|search keyword|placement|placement id|placement name"
        "|advertised asin|advertised sku|campagne|annonce|groupe d'annonces|kampagne|anzeige|anzeigengruppe"
        "|campaña|campanha|anuncio|grupo de anuncios|キャンペーン|キャンペーン名|広告|広告名|広告グループ"
        "|广告系列|广告|广告组|캠페인",
    ),
)
TIMESTAMP = Column(
    "timestamp",
    "time",
    (
        "datetime|event time|event timestamp",
        "date|report date|datum|fecha|日付|日期|날짜|дата",
        "day|time period|gregorian date|jour|tag|día|dia|giorno|日|天|일",
        "reporting starts",
        "time|hour|bucket|data",
    ),
    required=True,
)
EVENT_TIMES = set().union(*TIMESTAMP.ranks[:2])  # These name the moment of an event, not a period of a report.
HOUR = Column(
    "hour",
    "hour",
    (
        "hour of day|hour of the day|time of day|time of day (ad account time zone)|heure|heure de la journée"
        "|stunde|hora|時間帯|小时",
        "time",
    ),
)
PERIOD_END = Column("reporting_ends", "end")
IMPRESSIONS = Column(
    "impressions",
    "count",
    (
        "impr|imps|impression|paid impressions|impressionen|impresiones|impressões|impressioni|vertoningen"
        "|表示回数|インプレッション|展示|展示次数|노출수|показы",
    ),
    required=True,
)
CLICKS = Column(
    "clicks",
    "count",
    (
        "click|clics|klicks|cliques|clic|klikken|クリック数|点击次数|点击|클릭수|клики",
        "link clicks|clicks (all)|clicks (destination)|pin clicks|paid pin clicks|outbound clicks|paid outbound clicks",
    ),
    required=True,
)
