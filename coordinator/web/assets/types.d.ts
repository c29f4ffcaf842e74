// The documents of docs/api.md, as far as the page reads them.

type Decimal = string;
type Currency = string | null;
type Child = Node | string | null | undefined | false;

/** Chart.js, from its own script. */
declare const Chart: new (
    canvas: HTMLCanvasElement,
    config: object,
) => { data: object; options: object; update(): void };

declare namespace Intl {
    interface NumberFormatOptionsSignDisplayRegistry {
        negative: never;
    }
    interface NumberFormat {
        /** Unlike a number, a string is formatted exactly. */
        format(value: Decimal | number): string;
        formatToParts(value: Decimal | number): NumberFormatPart[];
    }
}

interface Session {
    scope: "chain" | "region" | "store";
    name: string | null;
}

interface CommitMembers {
    window_s: number;
    baseline: "30d" | "weekday";
    missing_slices: string[];
}

interface Pulse {
    now: string;
    newest_event_at: string | null;
    state: string | null;
    problem: string | null;
}

interface ApiError {
    error: string;
    status: number;
}

interface Step {
    from: string;
    total_sales: Decimal;
    usual: Decimal;
    usual_by_now: Decimal;
    last_week: Decimal;
}

interface DayFigures {
    currency: Currency;
    sales_today: Decimal;
    usual_by_now: Decimal | null;
    usual_day: Decimal | null;
    last_week_by_now: Decimal | null;
    last_week_day: Decimal | null;
    velocity: Decimal | null;
    provisional_sales?: Decimal;
    provisional_share?: Decimal | null;
}

interface StoreSummary extends DayFigures {
    store_id: string;
    store_name: string | null;
    region: string | null;
    timezone: string;
    date: string;
    newest_sale_at: string | null;
    days: number;
    silent_s: number;
    drift_s: number;
}

interface Rank {
    name: string | null;
    sales_today: Decimal;
    sales_now: Decimal;
}

interface CurrencyTotals extends DayFigures {
    sales_now: Decimal;
    curve: Step[];
    categories: Rank[];
    departments: Rank[];
}

/** With `by_currency`, the members of DayFigures are null. */
interface Region extends DayFigures {
    name: string | null;
    by_currency: DayFigures[] | null;
}

/** With `by_currency`, the members of CurrencyTotals are null or empty. */
interface Chain extends CommitMembers, CurrencyTotals {
    by_currency: CurrencyTotals[] | null;
    region: string | null;
    dates: string[];
    stores: number;
    stores_today: number;
    stores_flagged: number;
    categories_omitted: boolean;
    timezones: number;
    regions: Region[];
    hottest: StoreSummary[];
    coldest: StoreSummary[];
    flagged: StoreSummary[];
}

interface Measures {
    total_sales: Decimal;
    units: Decimal;
    stock_in: Decimal;
    stock_out: Decimal;
    sales_now: Decimal;
    units_now: Decimal;
}

interface Category extends Measures {
    category: string;
    department: string | null;
}

interface TableDefinition {
    name: string;
    input: string;
    per: "store" | "chain";
    window_s: number;
    groups: string[];
    measures: { name: string; complete_since: string | null }[];
}

type TableRow = Record<string, string | number | null>;

interface TableRows {
    currency: Currency;
    found: number;
    rows: TableRow[];
}

/** With `by_currency`, the members of TableRows are null. */
interface TableResult extends CommitMembers, TableRows {
    table: TableDefinition;
    from: string;
    to: string;
    by_currency: TableRows[] | null;
}

interface Store extends CommitMembers, StoreSummary, Measures {
    today: string;
    now: { from: string; to: string } | null;
    receipts: number;
    footfall: number;
    conversion: Decimal | null;
    basket_sales: Decimal | null;
    basket_units: Decimal | null;
    category_count: number;
    categories: Category[];
    curve: Step[];
}

interface Batch {
    batch: number;
    events: number;
    read_ms: number;
    exchange_ms: number;
    commit_ms: number;
    fold_ms: number;
}

interface Source {
    name: string;
    kind: string;
    lag: number | null;
    lag_unit: string;
    rejected_share: number;
    problem: string | null;
    splits: { name: string; lag: number }[];
    gaps: { topic: string; partition: number; first: number; last: number | null; cause: string }[];
}

interface Cluster {
    name: string;
    missing_slices: string[];
    nodes: { id: string; host: string; role: string; slice: string; self: boolean; caught_up: boolean; batch: number }[];
}

interface Status {
    healthy: boolean;
    restarts: number;
    dimensions: string | null;
    provisional_bytes: number;
    tables: { name: string; since: string | null; errors: number }[];
    cluster?: Cluster | null;
    recount?: { from: string; to: string; store: string | null; table: string | null; dry_run: boolean; phase: string; events: number; progress: number } | null;
    backup: { to: string | null; running: boolean; last: { batch: number } | null; failure: { problem: string } | null };
    state: string;
    batch: number;
    started_at: string;
    problems: string[];
    trigger_ms: number;
    state_bytes: number;
    stores: number;
    events: Record<string, number>;
    rate: { events_per_second: number; bytes_per_second: number };
    memory: { used_bytes: number; budget_bytes: number };
    workers: { number: number; busy: number; shards: number[]; memory_bytes: number }[];
    sources: Source[];
    sinks: { name: string; lag_batches: number; rows_refused?: number; problem: string | null }[];
}

interface Finding {
    summary: string;
    evidence?: string;
    remedy?: string;
}

interface Rejects {
    reason: string;
    description: string;
    count: number;
    examples: { source: string; position: string; detail: string; payload: string }[];
}

interface Pipeline {
    missing_slices?: undefined;
    status: Status;
    batches: Batch[];
    doctor: { findings: Finding[] } | null;
    rejects: Rejects[];
}
