"""The columns of an event. Only whole headings match, so `Last Year Clicks` never does."""

from ctrstream.files import vocabulary
from ctrstream.files.columns import Column

AD_ID = Column("ad_id", "id", is_hierarchy=True)
TIMESTAMP = Column(
    "timestamp", "time", ("|".join(vocabulary.words("moment")), *vocabulary.ranks("date")), required=True
)
EVENT_TIMES = set().union(*TIMESTAMP.ranks[:2])  # These name the moment of an event, not a period of a report.
HOUR = Column("hour", "hour", ("segments hour|dimension hour", *vocabulary.ranks("hour")))
PERIOD_END = Column("reporting_ends", "end")
IMPRESSIONS = Column("impressions", "count", vocabulary.ranks("impressions"), required=True)
CLICKS = Column("clicks", "count", vocabulary.ranks("clicks"), required=True)
