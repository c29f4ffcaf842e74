"""Prints random SQL expressions and rows as JSON, with DuckDB's result for each pair.

usage: expression_oracle.py SEED EXPRESSION_COUNT ROW_COUNT
"""

import json
import random
import sys
from decimal import Decimal

import duckdb

# DuckDB divides decimals in floating point, so this divides integers and rounds to 18 places.
DIVIDE_MACRO = """
CREATE MACRO units(x) AS abs(x * 100)::HUGEINT;
CREATE MACRO divide_exactly(a, b) AS
    (sign(a) * sign(b) * ((units(a) * 2000000000000000000 + units(b)) // (2 * units(b))))::DECIMAL(38, 0)
    * 0.000000000000000001
"""

# Where DuckDB unifies two wide decimal types, it drops decimal places, unless both are cast to one type.
DUCKDB_SPELLING = str.maketrans(
    {"«": "divide_exactly(", "÷": ", ", "»": ")", "⟦": "(", "⟧": ")::DECIMAL(38, 24)"}
)
TILLRING_SPELLING = str.maketrans({"«": "(", "÷": " / ", "»": ")", "⟦": "", "⟧": ""})

COLUMNS = {
    "a": "DECIMAL(20, 2)",
    "b": "DECIMAL(20, 2)",
    "c": "DECIMAL(20, 2)",
    "s": "TEXT",
    "t": "TEXT",
    "f": "BOOLEAN",
}
TEXTS = ["", "a", "A", "ab", "a-b-c", " pad ", "Éclair", "naïve-café", "a%b", "-", "it's", "日本語", "aab"]
NUMBERS = ["0.00", "1.00", "2.00", "-1.00", "0.50", "-2.50", "19.99", "100.00", "0.05"]

# In a template, N, T and B stand for a nested number, text and boolean; other letters are terminals.
SHARED_TEMPLATES = [
    "coalesce({X}, {X})",
    "nullif({X}, {X})",
    "least({X}, {X}, {X})",
    "greatest({X}, {X})",
    "CASE WHEN {B} THEN {X} ELSE {X} END",
    "CASE ⟦{N}⟧ WHEN {n} THEN {X} WHEN ⟦{N}⟧ THEN {X} END",
]
TEMPLATES = {
    "N": [
        "{N} + {N}",
        "{N} - {N}",
        "({N}) * {n}",
        "{n} * {n} - {N}",
        "- ({N})",
        "abs({N})",
        "round({N})",
        "round({N}, {i})",
        "«{n}÷nullif({n}, 0)»",
        *(template.replace("{X}", "⟦{N}⟧") for template in SHARED_TEMPLATES),
    ],
    "T": [
        "{T} || {T}",
        "lower({T})",
        "upper({T})",
        "trim({T})",
        "trim({T}, {t})",
        "substr({T}, {i})",
        "substr({T}, {i}, {i})",
        "split_part({T}, {d}, {i})",
        *(template.replace("{X}", "{T}") for template in SHARED_TEMPLATES),
    ],
    "B": [
        "⟦{N}⟧ {o} ⟦{N}⟧",
        "{T} {o} {T}",
        "({B}) {o} ({B})",
        "{B} AND {B}",
        "{B} OR {B}",
        "NOT {B}",
        "{N} IS {x}NULL",
        "{T} IS {x}NULL",
        "({B}) IS {x}TRUE",
        "({B}) IS {x}FALSE",
        "⟦{N}⟧ {x}IN (1, 0.5, 19.99)",
        "⟦{N}⟧ {x}IN ({n}, ⟦{N}⟧)",
        "{T} {x}IN ('ab', '', 'Éclair')",
        "{T} {x}IN ({t}, {T})",
        "{T} {x}LIKE {p}",
        "⟦{N}⟧ {x}BETWEEN ⟦{N}⟧ AND ⟦{N}⟧",
    ],
}


def quote_text(text: str) -> str:
    return "'" + text.replace("'", "''") + "'"


def generate_terminal(kind: str) -> str:
    pattern = "".join(random.choices("ab%%_-é", k=random.randrange(5)))
    choices = {
        "n": ["a", "b", "c", "a", "b", "c", random.choice(NUMBERS), str(random.randrange(12))],
        "t": ["s", "t", quote_text(random.choice(TEXTS))],
        "b": ["f", "f", "TRUE", "FALSE"],
        "i": [str(random.randint(-3, 4))],
        "d": ["'-'", "'a'", "'ab'", "''"],
        "p": [quote_text(pattern), "t"],
        "o": ["=", "<>", "!=", "<", "<=", ">", ">="],
        "x": ["", "NOT "],
    }
    return random.choice(choices[kind])


def generate_expression(kind: str, depth: int) -> str:
    if kind.islower() or depth == 0:
        return generate_terminal(kind.lower())
    prefix, *parts = random.choice(TEMPLATES[kind]).split("{")
    return prefix + "".join(
        generate_expression(part[0], random.randrange(depth)) + part[2:] for part in parts
    )


def generate_row() -> dict[str, str | bool | None]:
    def generate_number() -> str:
        limit = 10 ** random.randrange(2, 9)
        return random.choice(
            [random.choice(NUMBERS), str(Decimal(random.randrange(-limit, limit)).scaleb(-2))]
        )

    texts = random.choices([text for text in TEXTS if text], k=2)  # in an event, empty text is NULL
    values: list[str | bool] = [*(generate_number() for _ in "abc"), *texts, random.random() < 0.5]
    return {
        name: None if random.random() < 0.15 else value for name, value in zip(COLUMNS, values, strict=True)
    }


def format_result(value: object) -> str:
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, Decimal):
        text = f"{value:f}"
        return text.rstrip("0").rstrip(".") if "." in text else text
    return "NULL" if value is None else str(value)


def main() -> None:
    seed, expression_count, row_count = map(int, sys.argv[1:])
    random.seed(seed)
    rows = [generate_row() for _ in range(row_count)]
    database = duckdb.connect(config={"threads": 1, "autoinstall_known_extensions": False})
    database.execute(DIVIDE_MACRO)
    database.execute(f"CREATE TABLE events ({', '.join(f'{name} {kind}' for name, kind in COLUMNS.items())})")
    database.executemany("INSERT INTO events VALUES (?, ?, ?, ?, ?, ?)", [list(row.values()) for row in rows])

    cases: list[dict[str, object]] = []
    while len(cases) < expression_count:
        kind = random.choice("NTB")
        text = generate_expression(kind, 4)
        query = f"SELECT {text.translate(DUCKDB_SPELLING)} FROM events ORDER BY rowid"
        try:
            results = [format_result(value) for (value,) in database.execute(query).fetchall()]
        except duckdb.OutOfRangeException, duckdb.ConversionException:
            continue  # DuckDB gives a whole column one scale, so it overflows sooner
        # Adding 0 makes a number of text that spells one, which would otherwise keep its spelling.
        suffix = " + 0" if kind == "N" else ""
        cases.append({"expression": text.translate(TILLRING_SPELLING) + suffix, "results": results})
    json.dump({"rows": rows, "cases": cases}, sys.stdout, ensure_ascii=False)


if __name__ == "__main__":
    main()
