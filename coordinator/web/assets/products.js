// The top products now and today, from a declared table of sale lines that is grouped by sku.
import { updateChildren, h } from "./dom.js";
import { count, formatWindowLabel, money } from "./format.js";
import { fetchDocument, throttle } from "./live.js";
import { card, empty, list } from "./parts.js";

// These requests are outside the streams' CPU budget, and every store's screen sends them.
const REFRESH_MS = 15000;
const DEFINITIONS_REFRESH_MS = 120000;
const PRODUCTS_MAX = 10;
const DAY_S = 86400;
const SALES_MEASURE = /revenue|sales|amount|turnover/;

/**
 * A table per chain is faster to read, so it is preferred unless it omits amounts that have no exchange rate.
 * @param {TableDefinition[]} tables
 * @param {boolean} isNow
 * @param {boolean} lacksRates
 */
function chooseTable(tables, isNow, lacksRates) {
    const candidates = tables.filter(({ input, groups, window_s }) => input === "lines" && groups.includes("sku") && (!isNow || window_s < DAY_S));
    return candidates.find(({ per }) => per === (lacksRates ? "store" : "chain")) ?? candidates.at(0);
}

/**
 * @param {TableRows} result
 * @param {string} measure
 */
function renderProducts({ rows, currency }, measure) {
    const sold = rows.filter((row) => Number(row[measure]) > 0);
    return list(sold.map((row) => ({
        key: String(row.sku),
        name: h("span", {}, h("bdi", {}, String(row.product_name ?? row.sku)), " ", row.product_name != null && h("small", {}, String(row.sku))),
        amount: SALES_MEASURE.test(measure) && typeof row[measure] === "string" ? money(row[measure], currency) : count(row[measure] ?? 0),
        share: Number(row[measure]) / Number(sold[0][measure]),
    })), "Nothing sold.");
}

/** @param {URLSearchParams} selection */
export function createProductCards(selection) {
    const [now, day] = [card("Top products now", "half"), card("Top products", "half")];
    now.element.hidden = day.element.hidden = true;
    let date = "";
    let lacksRates = false;
    /** @type {TableDefinition[] | undefined} */
    let tables;
    setInterval(() => (tables = undefined), DEFINITIONS_REFRESH_MS);

    /**
     * @param {typeof now} target
     * @param {TableDefinition | undefined} table
     * @param {Record<string, string>} period
     * @param {string} label
     */
    async function loadCard({ element, aside, body }, table, period, label) {
        element.hidden = !table;
        if (!table) return;
        if (table.per === "chain" && lacksRates) {
            updateChildren(aside);
            return updateChildren(body, empty("Products cannot be ranked across currencies. Add exchange rates, or a table of products per store."));
        }
        const measure = table.measures.find(({ name }) => SALES_MEASURE.test(name)) ?? table.measures.at(0);
        if (!measure) return;
        const query = new URLSearchParams({ ...Object.fromEntries(selection), table: table.name, group: "sku", sort: `-${measure.name}`, limit: `${PRODUCTS_MAX}`, ...period });
        /** @type {TableResult | null} */
        const result = await fetchDocument(`api/table?${query}`);
        if ("from" in period && period.from !== date) return;
        if (!result?.table) return updateChildren(body, empty("The products cannot be shown at the moment."));
        const sinceMs = Date.parse(measure.complete_since ?? "");
        const isPartial = sinceMs > Date.parse(result.from) - DAY_S * 1000;
        updateChildren(aside, `${label}, by ${measure.name}`, isPartial && `, counted since ${new Date(sinceMs).toLocaleString("en-GB")}`);
        updateChildren(body, ...(result.by_currency ?? [result]).flatMap((each) =>
            [result.by_currency && h("h3", {}, each.currency ?? "No currency"), renderProducts(each, measure.name)]));
    }

    async function load() {
        tables ??= (await fetchDocument(`api/tables?${selection}`))?.tables;
        if (!tables) return;
        const nowTable = date ? undefined : chooseTable(tables, true, lacksRates);
        day.element.classList.toggle("half", Boolean(nowTable));
        await Promise.all([
            loadCard(now, nowTable, { period: "now" }, formatWindowLabel(nowTable?.window_s ?? 0)),
            loadCard(day, chooseTable(tables, false, lacksRates), { from: date, to: date }, date || "Today"),
        ]);
    }
    const loadThrottled = throttle(REFRESH_MS, load);

    /**
     * @param {string} nextDate empty for today
     * @param {boolean} nextLacksRates whether the selected stores have currencies that cannot be converted
     */
    function refresh(nextDate, nextLacksRates = false) {
        const hasChanged = nextDate !== date || nextLacksRates !== lacksRates;
        [date, lacksRates] = [nextDate, nextLacksRates];
        if (hasChanged) load();
        loadThrottled();
    }
    return { cards: [now, day], refresh };
}
