"""The six tasks, each with 20 features that a language model wrote. They were fixed before pgfit ran on them."""

from dataclasses import dataclass, field
from typing import Any

from .databases import BASEBALL, FLIGHTS, GROCER, Database


@dataclass(frozen=True, kw_only=True)
class Task:
    """`examples` has the entity's columns, its `key`, `as_of` and `y`. The rows from `split` on are the test.

    `features` adds the written ones to the table `examples`, and the names of its counts begin with "n_".
    A task with a `future` is fitted by `fit_future` on those arguments, with the events from `split` on taken away.
    """

    name: str
    database: Database
    key: str
    examples: str
    split: str
    features: str
    future: tuple[str, str, str, str] | None = None
    event_time: str = ""
    options: dict[str, Any] = field(default_factory=dict)


def _cutoffs(entities: str, events: str, key: str, time: str, outcome: str, days: int, first: str, last: str) -> str:
    return f"""SELECT e.*, as_of, (SELECT {outcome} FROM {events} v WHERE v.{key} = e.{key}
            AND {time} >= as_of AND {time} < as_of + INTERVAL {days} DAY) AS y
        FROM {entities} e JOIN (SELECT {key}, min({time}) AS began FROM {events} GROUP BY 1) USING ({key}),
            generate_series(TIMESTAMP '{first}', TIMESTAMP '{last}', INTERVAL {days} DAY) AS c (as_of)
        WHERE began < as_of"""


def _last(days: int, time: str = "t") -> str:
    return f"FILTER (WHERE {time} >= as_of - INTERVAL {days} DAY)"


_BASKETS = f"""WITH baskets AS (
        SELECT household_id, min(bought_at) AS t, sum(sales_value) AS spend, count(*) AS items, min(store_id) AS store,
            sum(retail_disc) AS discount, sum(coupon_disc) AS coupons,
            sum(sales_value * (department = 'FUEL')::int) AS fuel
        FROM transactions JOIN products USING (product_id) GROUP BY household_id, basket_id),
    gaps AS (SELECT *, epoch(t - lag(t) OVER (PARTITION BY household_id ORDER BY t)) / 86400 AS gap FROM baskets)
    SELECT household_id, as_of, count(*) {_last(7)} AS n_7, count(*) {_last(14)} AS n_14, count(*) {_last(28)} AS n_28,
        count(*) {_last(91)} AS n_91, count(DISTINCT week(t)) {_last(91)} AS n_weeks,
        count(*) / (epoch(as_of - min(t)) / 86400 + 7) AS rate, epoch(as_of - max(t)) / 86400 AS recency,
        avg(gap) AS mean_gap, stddev(gap) AS gap_spread, max(gap) {_last(91)} AS longest_gap,
        coalesce(sum(spend) {_last(14)}, 0) AS spend_14, coalesce(sum(spend) {_last(28)}, 0) AS spend_28,
        coalesce(sum(spend) {_last(91)}, 0) AS spend_91, sum(spend) / (epoch(as_of - min(t)) / 86400 + 7) AS spend_rate,
        avg(spend) AS mean_spend, arg_max(spend, t) AS last_spend, avg(items) AS mean_items,
        count(DISTINCT store) {_last(91)} AS stores, sum(discount + coupons) / (sum(spend) + 1) AS discounted,
        sum(fuel) / (sum(spend) + 1) AS fuel
    FROM examples JOIN gaps USING (household_id) WHERE t < as_of GROUP BY 1, 2"""

_PLANES = f"""SELECT tailnum, as_of, count(*) {_last(3)} AS n_3, count(*) {_last(7)} AS n_7,
        count(*) {_last(14)} AS n_14, count(*) {_last(28)} AS n_28,
        count(*) {_last(56)} AS n_56, count(*) {_last(91)} AS n_91,
        count(DISTINCT t::date) {_last(28)} AS n_days, count(*) / (epoch(as_of - min(t)) / 86400 + 7) AS rate,
        epoch(as_of - max(t)) / 86400 AS recency, avg(gap) AS mean_gap, max(gap) {_last(91)} AS longest_gap,
        arg_max(f.carrier, t) AS carrier, mode(origin) AS origin, arg_max(dest, t) AS last_dest,
        avg(distance) AS mean_distance, arg_max(distance, t) AS last_distance,
        count(DISTINCT dest) {_last(91)} AS dests,
        avg(dep_delay) {_last(28)} AS mean_delay, avg((dep_delay IS NULL)::int) AS cancelled, avg(hour(t)) AS mean_hour
    FROM examples JOIN (SELECT *, scheduled_at AS t, epoch(scheduled_at - lag(scheduled_at)
        OVER (PARTITION BY tailnum ORDER BY scheduled_at)) / 86400 AS gap FROM flights) f USING (tailnum)
    WHERE t < as_of GROUP BY 1, 2"""


def _landed(key: str, hours: int, columns: str) -> str:
    return f"""LEFT JOIN (SELECT e.id, {columns} FROM examples e JOIN flights f ON f.{key} = e.{key}
        AND (f.arrived_at::date = as_of::date OR {hours} > 12) AND f.arrived_at < as_of
        AND f.arrived_at >= as_of - INTERVAL {hours} HOUR GROUP BY e.id) USING (id)"""


_DELAYS = f"""SELECT * FROM (SELECT id, e.as_of, hour(as_of) + minute(as_of) / 60 AS hour, isodow(as_of) AS weekday,
            temp, humid, wind_speed, precip, pressure, visib
        FROM examples e ASOF LEFT JOIN weather w ON w.origin = e.origin AND reported_at < as_of)
    {_landed("origin", 1, "avg(f.arr_delay) AS origin_1, avg(f.dep_delay) AS origin_left_1")}
    {_landed("origin", 3, "avg(f.arr_delay) AS origin_3, count(*) FILTER (WHERE f.arr_delay > 15) AS n_late")}
    {_landed("origin", 24, "avg(f.arr_delay) AS origin_24")}
    {_landed("carrier", 3, "avg(f.arr_delay) AS carrier_3")}
    {_landed("carrier", 72, "avg((f.arr_delay > 15)::int) AS carrier_72")}
    {_landed("dest", 6, "avg(f.arr_delay) AS dest_6")}
    {_landed("dest", 168, "avg(f.arr_delay) AS dest_168")}
    {_landed("tailnum", 2160, "avg(f.arr_delay) AS plane, arg_max(f.arr_delay, f.arrived_at) AS plane_last, "
             "epoch(max(as_of) - max(f.arrived_at)) / 3600 AS plane_rest")}"""  # fmt: skip


def _seasons(outcome: str, condition: str) -> str:
    return f"""SELECT player, year + 1 AS as_of, year + 1 - born AS age, weight, height, bats, throws,
            (SELECT {outcome} FROM batting n WHERE n.player = b.player AND n.year = b.year + 1) AS y
        FROM (SELECT player, year FROM batting GROUP BY 1, 2 HAVING {condition}) b JOIN people USING (player)
        WHERE year BETWEEN 1975 AND 2018"""


def _back(column: str, years: int) -> str:
    return f"coalesce(sum({column}) FILTER (WHERE year >= as_of - {years}), 0)"


_CAREERS = f"""SELECT * FROM (SELECT player, as_of, {_back("games", 1)} AS n_games, {_back("games", 3)} AS n_games_3,
            {_back("at_bats", 1)} AS n_at_bats, {_back("home_runs", 1)} AS n_home_runs,
            {_back("home_runs", 2)} AS n_home_runs_2, {_back("home_runs", 3)} AS n_home_runs_3,
            count(DISTINCT year) AS n_seasons, sum(home_runs) / (sum(at_bats) + 50) AS career_power,
            {_back("home_runs", 3)} / ({_back("at_bats", 3)} + 50) AS power, {_back("doubles", 1)} AS doubles,
            {_back("hits", 1)} / ({_back("at_bats", 1)} + 20) AS average, {_back("batted_in", 1)} AS batted_in,
            {_back("walks", 3)} / ({_back("at_bats", 3)} + 50) AS patience,
            {_back("strikeouts", 3)} / ({_back("at_bats", 3)} + 50) AS misses, {_back("1", 1)} AS teams
        FROM examples JOIN batting USING (player) WHERE year < as_of GROUP BY 1, 2)
    LEFT JOIN (SELECT player, as_of, {_back("outs", 1)} AS outs, {_back("outs", 3)} AS outs_3,
            27 * {_back("earned_runs", 1)} / ({_back("outs", 1)} + 10) AS earned_run_average,
            {_back("strikeouts", 1)} / ({_back("walks", 1)} + 5) AS control
        FROM examples JOIN pitching USING (player) WHERE year < as_of GROUP BY 1, 2) USING (player, as_of)
    LEFT JOIN (SELECT player, as_of, count(*) AS all_star_games FROM examples JOIN all_stars USING (player)
        WHERE year < as_of GROUP BY 1, 2) USING (player, as_of)"""

_PURCHASES = ("households", "transactions", "household_id", "bought_at")
_OF_HOUSEHOLDS = {"database": GROCER, "key": "household_id", "split": "'2017-11-06'", "features": _BASKETS}
_OF_PLAYERS = {
    "database": BASEBALL,
    "key": "player",
    "split": "2012",
    "features": _CAREERS,
    "options": {"related": [{"table": table, "on": "player"} for table in ("batting", "pitching", "all_stars")]},
}
_LANDED = {"table": "flights", "time": "scheduled_at", "known_at": "arrived_at"}
TASKS = (
    Task(
        name="grocer: no purchase in 14 days",
        examples=_cutoffs(*_PURCHASES, "count(*) = 0", 14, "2017-03-27", "2017-12-18"),
        future=("households", "transactions", "count(*) = 0", "14 days"),
        event_time="bought_at",
        **_OF_HOUSEHOLDS,
    ),
    Task(
        name="grocer: spending in 28 days",
        examples=_cutoffs(*_PURCHASES, "coalesce(sum(sales_value), 0)", 28, "2017-03-27", "2017-12-04"),
        future=("households", "transactions", "sum(sales_value)", "28 days"),
        event_time="bought_at",
        **_OF_HOUSEHOLDS,
    ),
    Task(
        name="flights: a plane's flights in 14 days",
        database=FLIGHTS,
        key="tailnum",
        examples=_cutoffs("planes", "flights", "tailnum", "scheduled_at", "count(*)", 14, "2013-03-27", "2013-12-18"),
        split="'2013-11-06'",
        features=_PLANES,
        future=("planes", "flights", "count(*)", "14 days"),
        event_time="scheduled_at",
    ),
    Task(
        name="flights: over 15 minutes late",
        database=FLIGHTS,
        key="id",
        examples="""SELECT id, carrier, tailnum, origin, dest, distance, scheduled_at AS as_of, arr_delay > 15 AS y
            FROM flights WHERE arr_delay IS NOT NULL AND id % 8 = 0""",
        split="'2013-11-01'",
        features=_DELAYS,
        options={
            "related": [
                *(_LANDED | {"on": key} for key in ("tailnum", "origin", "carrier", "dest")),
                {"table": "weather", "on": "origin"},
            ]
        },
    ),
    Task(
        name="baseball: home runs",
        examples=_seasons("coalesce(sum(home_runs), 0)", "sum(at_bats) >= 50"),
        **_OF_PLAYERS,
    ),
    Task(name="baseball: no game next season", examples=_seasons("count(*) = 0", "true"), **_OF_PLAYERS),
)
