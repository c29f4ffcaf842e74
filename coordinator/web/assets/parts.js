// The components that the views share.
import { getElement, updateChildren, h } from "./dom.js";
import { formatDuration, money, formatMoney, formatPercent, formatCompact } from "./format.js";

/**
 * Shows a message instead of the figures.  Without `title`, shows the figures again.
 * @param {string} [title]
 * @param {string} [explanation]
 * @param {Child} [action]
 */
export function showNotice(title, explanation, action) {
    updateChildren(getElement("notice"), title && h("h1", {}, title), title && h("p", {}, explanation), action);
    getElement("notice").hidden = !title;
    getElement("figures").hidden = Boolean(title);
}

/**
 * The caller fills `aside` and `body`.
 * @param {string} title
 * @param {string} width a class of the grid
 * @param {HTMLElement} body
 */
export function card(title, width = "", body = h("div")) {
    const aside = h("small");
    const header = h("header", {}, h("h2", {}, title), aside);
    return { element: h("section", { class: `card ${width}`, "aria-label": title }, header, body), aside, body };
}

/**
 * @param {string} label
 * @param {HTMLElement | string} figure
 * @param {...Child} note
 */
export function stat(label, figure, ...note) {
    const characters = (typeof figure === "string" ? figure : (figure.textContent ?? "")).length;
    return h("div", { class: "stat", "data-stat": label },
        h("dt", {}, label),
        h("dd", { class: "figure", style: `--characters: ${Math.max(characters, 8)}` }, figure),
        h("dd", { class: "note" }, ...note));
}

/**
 * @param {string} tone good, bad, warn or nothing
 * @param {string} text
 */
export function chip(tone, text) {
    return h("span", { class: `chip ${tone}` }, text);
}

/** @param {string} text */
export function empty(text) {
    return h("p", { class: "empty" }, text);
}

/** @param {number} share from 0 to 1 */
export function bar(share) {
    return h("div", { class: "bar", style: `--share: ${(share > 0 ? Math.min(share, 1) : 0).toFixed(3)}` });
}

/**
 * `key` identifies an item whose position can change.
 * @typedef {{name: Child, key?: string, amount?: Child, extra?: Child, share?: number, detail?: Child}} Item
 * @param {Item[]} items
 * @param {string} emptyMessage
 */
export function list(items, emptyMessage) {
    if (items.length === 0) return empty(emptyMessage);
    return h("ol", { class: "list" }, ...items.map((item) => h("li", { "data-key": item.key },
        h("span", { class: "name" }, item.name),
        h("span", { class: "amount" }, item.amount),
        h("span", { class: "extra" }, item.extra),
        item.share != null && bar(item.share),
        item.detail && h("small", { class: "detail" }, item.detail))));
}

/**
 * Lists the rows with the highest sales, with bars.  A row with more returns than sales is no best seller.
 * @param {{name: string, sales: Decimal}[]} rows
 * @param {Currency} currency
 * @param {string} emptyMessage
 */
export function renderBestSellers(rows, currency, emptyMessage, maxCount = 8) {
    const best = rows.filter((row) => Number(row.sales) > 0).sort((a, b) => Number(b.sales) - Number(a.sales));
    const items = best.slice(0, maxCount).map(({ name, sales }) =>
        ({ name, key: name, amount: money(sales, currency), share: Number(sales) / Number(best[0].sales) }));
    return list(items, emptyMessage);
}

/**
 * @param {string} label
 * @param {string} name
 * @param {string[]} values
 * @param {string} selected
 */
export function renderSelect(label, name, values, selected) {
    const options = values.map((value) => h("option", { value, selected: value === selected }, value || "No currency"));
    return h("label", {}, h("small", {}, label), h("select", { name }, ...options));
}

/**
 * Returns the entry for `currency` from a document that may be split by currency, or else its first entry.
 * @template {{currency: Currency}} Entry
 * @param {Entry & {by_currency: Entry[] | null}} result
 * @param {Currency} currency
 * @returns {Entry}
 */
export function selectCurrency(result, currency) {
    return result.by_currency?.find((entry) => (entry.currency ?? "") === currency) ?? result.by_currency?.[0] ?? result;
}

/**
 * @param {{by_currency: {currency: Currency}[] | null}} result
 * @param {Currency} selected
 */
export function renderCurrencySelect({ by_currency }, selected) {
    return by_currency && renderSelect("Currency", "currency", by_currency.map(({ currency }) => currency ?? ""), selected ?? "");
}

/**
 * Stores a view's settings in the address, so that Back and a bookmark restore them.  Empty values are removed.
 * @param {Record<string, string>} values
 */
export function updateAddress(values, hash = location.hash) {
    const query = new URLSearchParams(location.search);
    for (const [name, value] of Object.entries(values))
        if (value) query.set(name, value);
        else query.delete(name);
    history.replaceState(null, "", `${location.pathname}${query.size ? "?" : ""}${query}${hash}`);
}

/** @param {string} name */
export function getAddressParameter(name) {
    return new URLSearchParams(location.search).get(name) ?? "";
}

/**
 * @template Row
 * @typedef {{title: Child, cell: (row: Row) => Child, class?: string, sorted?: string}} Column
 */

/**
 * @template Row
 * @param {Column<Row>[]} columns
 * @param {Row[]} rows
 * @param {(row: Row) => string} getKey
 * @param {string} className "stacked" wraps each row's figures on a narrow screen
 */
export function table(columns, rows, getKey, className = "") {
    const titles = columns.map((column) =>
        h("th", { scope: "col", class: column.class, "aria-sort": column.sorted }, column.title));
    const lines = rows.map((row) =>
        h("tr", { "data-key": getKey(row) }, ...columns.map((column) =>
            h("td", { class: column.class, "data-label": typeof column.title === "string" && column.title }, column.cell(row)))));
    return h("div", { class: "scroller" },
        h("table", { class: className }, h("thead", {}, h("tr", {}, ...titles)), h("tbody", {}, ...lines)));
}

/**
 * Shows a velocity as the percentage above or below a usual day.
 * @param {Decimal | null | undefined} velocity
 */
export function renderVelocity(velocity) {
    if (velocity == null) return null;
    const difference = Math.round((Number(velocity) - 1) * 100) / 100;
    const text = difference === 0 ? "on par" : `${difference > 0 ? "▲" : "▼"} ${formatPercent(Math.abs(difference))}`;
    const tone = difference === 0 ? "" : difference > 0 ? "good" : "bad";
    return h("data", { class: `chip ${tone}`, value: velocity, title: `velocity ${velocity}` }, text);
}

/**
 * @param {string} label
 * @param {DayFigures} day
 */
export function renderSalesStat(label, day) {
    const against = day.velocity == null ? ["No usual to compare with"] : [renderVelocity(day.velocity), " vs usual"];
    return stat(label, money(day.sales_today, day.currency), ...against);
}

/**
 * The first figures of both the chain view and the store view.
 * @param {DayFigures} day
 * @param {boolean} running false for a past day
 * @param {CommitMembers["baseline"]} baseline
 */
export function renderSalesStats(day, running, baseline) {
    const { currency } = day;
    const [usual, lastWeek] = running ? [day.usual_by_now, day.last_week_by_now] : [day.usual_day, day.last_week_day];
    const baselineNote = baseline === "weekday" ? "This weekday in the 4 weeks before" : "Of the 30 days before";
    /** @type {(whole: Decimal | null, note: string) => string} */
    const formatNote = (whole, note) => (running && whole != null ? `${formatCompact(whole)} in a full day` : note);
    return [
        renderSalesStat(running ? "Sales today" : "Sales", day),
        usual != null && stat(running ? "Usual by now" : "Usual day", money(usual, currency), formatNote(day.usual_day, baselineNote)),
        lastWeek != null && stat(running ? "Last week by now" : "The week before", money(lastWeek, currency), formatNote(day.last_week_day, "The same weekday")),
        Number(day.provisional_sales) !== 0 && stat("Provisional", day.provisional_share ? h("data", { value: day.provisional_share }, formatPercent(day.provisional_share)) : "–",
            `${formatMoney(day.provisional_sales ?? 0, currency)} awaits a product or store`),
    ];
}

/** @param {Pick<StoreSummary, "store_id" | "store_name">} store */
export function renderStoreLink(store) {
    const href = `store?id=${encodeURIComponent(store.store_id)}`;
    return h("a", { href }, h("bdi", {}, store.store_name ?? store.store_id));
}

/** @param {StoreSummary} store */
export function renderClockFlag(store) {
    if (store.silent_s) return chip("bad", `Silent for ${formatDuration(store.silent_s)}`);
    if (!store.drift_s) return null;
    return chip("warn", `Clock ${formatDuration(Math.abs(store.drift_s))} ${store.drift_s > 0 ? "fast" : "slow"}`);
}
