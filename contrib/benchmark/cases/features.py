"""The cost of each feature and each difficult input, relative to tillring's plain job."""

from dataclasses import replace

from ..bench import Bench, Contender
from ..events import Events, generate_files
from ..node import Sections
from ..system import cpu_count
from . import case

BUDGET_MIB = 128


def compare_with_plain_job(
    bench: Bench, label: str, events: Events, sections: Sections, speed_min: float
) -> None:
    plain = bench.prepare_tillring(bench.make_events(events.shape))
    bench.compare({"plain": plain, label: bench.prepare_tillring(events, sections)})
    bench.result.expect_at_least(
        "speed against the plain job", bench.result.get_ratio("plain", label), speed_min
    )


def check_memory_budget(bench: Bench, events: Events) -> None:
    bench.compare({"tillring": bench.prepare_tillring(events, {"pipeline": {"memory": f"{BUDGET_MIB}M"}})})
    bench.result.expect_at_most(
        "memory", bench.result.runs["tillring"].memory_bytes / 2**20, BUDGET_MIB, "MiB"
    )


@case("dimensions", "10 M lines with no category, joined to 100,000 products, the stores and the categories.")
def dimensions(bench: Bench) -> None:
    events = bench.make_events(options="--skus-only")
    directory = generate_files(events).dimensions
    sections = {
        f"dimension {name}": {"path": directory / f"{name}.csv"}
        for name in ("stores", "categories", "products")
    }
    compare_with_plain_job(bench, "joined", events, sections, 1 / 1.15)


@case("msgpack", "10 M lines as MessagePack.")
def msgpack(bench: Bench) -> None:
    compare_with_plain_job(bench, "msgpack", replace(bench.make_events(), format="msgpack"), {}, 1)


@case("msgpack-receipts", "400,000 receipts as MessagePack.")
def msgpack_receipts(bench: Bench) -> None:
    compare_with_plain_job(bench, "msgpack", replace(bench.make_events("receipts"), format="msgpack"), {}, 1)


@case("dedupe", "10 M lines, 1% of them repeats, with dedupe = 1h.")
def dedupe(bench: Bench) -> None:
    events = bench.make_events(options="--duplicates 0.01")
    compare_with_plain_job(bench, "dedupe", events, {"pipeline": {"dedupe": "1h"}}, 0.45)


def compare_mapping_with_plain_job(
    bench: Bench, events: Events, keys: dict[str, str], speed_min: float
) -> None:
    plain = bench.prepare_tillring(bench.make_events())
    bench.compare({"plain": plain, "mapped": bench.prepare_tillring_with_mapping(events, keys)})
    bench.result.expect_at_least(
        "speed against the plain job", bench.result.get_ratio("plain", "mapped"), speed_min
    )


@case("expressions", "10 M lines, with three expressions and a filter that change no total.")
def expressions(bench: Bench) -> None:
    keys = {
        "expr.store": "coalesce(store_id, 'WEB')",
        "expr.amount": "amount - coalesce(discount, 0)",
        "expr.category": "CASE WHEN category = 'misc' THEN 'other' ELSE category END",
        "where": "cancelled_at IS NULL AND type IN ('sale', 'inventory', 'footfall')",
    }
    compare_mapping_with_plain_job(bench, bench.make_events(), keys, 0.75)


@case("updates", f"18 M lines, then shuffled amendments to 2 M of them, with memory = {BUDGET_MIB}M.")
def updates(bench: Bench) -> None:
    # Every ninth line is sent again, with a 1 before each of its numbers.
    original = bench.make_events(size_fraction=1.8)
    events = replace(original, amendment_script=r'0~9s/("(amount|quantity|count)":-?)([0-9])/\11\3/gp')
    budget: Sections = {"pipeline": {"memory": f"{BUDGET_MIB}M"}}
    directory = generate_files(events).directory
    node = bench.create_node({**budget, "source tills": {"kind": "file", "path": directory, "updates": "on"}})
    amended = Contender(lambda: node.run_with_empty_state("--until-end"), events, node.read_totals)
    bench.compare({"plain": bench.prepare_tillring(original, budget), "updates": amended})
    with node.run_daemon():
        # Each worker reports the size of its own shards when it has recovered them.
        node.wait_until("the recovery", lambda: node.send_request("status")["state"] == "running")
        status = node.send_request("status")

    result, event_ratio = bench.result, status["events"]["read"] / original.count
    result.expect_at_least(
        "speed against the plain job", result.get_ratio("plain", "updates") * event_ratio, 0.25
    )
    result.expect_at_most("memory", result.runs["updates"].memory_bytes / 2**20, BUDGET_MIB, "MiB")
    history_ratio = status["transaction_bytes"] / 2**20 / BUDGET_MIB
    result.expect_at_least("history against the budget", history_ratio, 10 * bench.options.scale)


@case("unknown-skus", "10 M lines joined to products, with and without 1% of unknown skus.")
def unknown_skus(bench: Bench) -> None:
    known = bench.make_events(options="--skus-only")
    unknown = replace(known, sed_script=r's/("sku":"[0-9]+)00"/\1xx"/')
    sections = {"dimension products": {"path": generate_files(known).dimensions / "products.csv"}}
    bench.compare(
        {
            "known": bench.prepare_tillring(known, sections),
            "unknown": bench.prepare_tillring(unknown, sections),
        }
    )
    bench.result.expect_at_least("speed against known skus", bench.result.get_ratio("known", "unknown"), 0.85)


@case("hot-store", "10 M lines, half of them from one store.")
def hot_store(bench: Bench) -> None:
    compare_with_plain_job(bench, "hot store", bench.make_events(options="--hot-store 0.5"), {}, 0.9)


@case("workers", "10 M lines with one worker, and with two.")
def workers(bench: Bench) -> None:
    events = bench.make_events()
    bench.compare(
        {
            f"workers = {count}": bench.prepare_tillring(events, {"pipeline": {"workers": count}})
            for count in (1, 2)
        }
    )
    if cpu_count() > 1:
        bench.result.expect_at_least(
            "speed of two against one", bench.result.get_ratio("workers = 1", "workers = 2"), 1.8
        )


@case("budget-backlog", f"13.5 M lines, five minutes of peak, with memory = {BUDGET_MIB}M.")
def budget_backlog(bench: Bench) -> None:
    check_memory_budget(bench, bench.make_events(options="--span 5m", size_fraction=1.35))


@case("budget-year", f"3 M lines over a year, shuffled, with memory = {BUDGET_MIB}M.")
def budget_year(bench: Bench) -> None:
    check_memory_budget(
        bench, bench.make_events(options="--start 2025-10-31 --span 365d --shuffled", size_fraction=0.3)
    )
