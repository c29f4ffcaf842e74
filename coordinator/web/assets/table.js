// The view of a declared table: one measure over time and by one group, over a range of dates.
import { createChartCard } from "./charts.js";
import { getElement, updateChildren, h } from "./dom.js";
import { count, formatCount, formatDate, formatError, formatMoney, money } from "./format.js";
import { fetchDocument, subscribe, throttle } from "./live.js";
import {
    bar, card, empty, getAddressParameter, renderCurrencySelect, renderSelect, renderStoreLink, selectCurrency, showNotice, table, updateAddress,
} from "./parts.js";

const REFRESH_MS = 10000;
const DAY_S = 86400;
const ROWS_MAX = 100;
const CHART_STEPS_MAX = 2000;

/**
 * @param {string[]} names
 * @param {string} parameter
 * @param {string} fallback
 */
function chooseName(names, parameter, fallback = names[0]) {
    return names.includes(getAddressParameter(parameter)) ? getAddressParameter(parameter) : fallback;
}

/**
 * A measure need not be money, so it has no currency symbol.  The card names the currency.
 * @param {TableRow[string]} value
 */
function renderMeasure(value) {
    return value == null ? "–" : typeof value === "string" ? money(value, null) : count(value);
}

/**
 * @param {TableRow} row
 * @param {string} group
 */
function renderGroup(row, group) {
    if (group === "store_id") return renderStoreLink(/** @type {Pick<StoreSummary, "store_id" | "store_name">} */ (row));
    const name = group === "sku" ? row.product_name : null;
    return h("span", {}, h("bdi", {}, String(name ?? row[group])), " ", name != null && h("small", {}, String(row[group])));
}

/**
 * @param {TableDefinition} definition
 * @param {TableRow[]} rows
 * @param {string} group
 * @param {string} measure
 */
function renderRanking(definition, rows, group, measure) {
    if (rows.length === 0) return empty("The table has no rows for these dates.");
    const names = [measure, ...definition.measures.map(({ name }) => name).filter((name) => name !== measure)];
    /** @type {import("./parts.js").Column<TableRow>[]} */
    const columns = [
        { title: group, cell: (row) => renderGroup(row, group) },
        { title: "", class: "gauge wide", cell: (row) => bar(Number(row[measure]) / Math.abs(Number(rows[0][measure]))) },
        ...names.map((name) => ({ title: name, class: "number", cell: (/** @type {TableRow} */ row) => renderMeasure(row[name]) })),
    ];
    return table(columns, rows, (row) => String(row[group]), "stacked");
}

/** @param {string} time */
function formatWindowStart(time) {
    return new Date(time).toLocaleTimeString("en-GB", { timeStyle: "short" });
}

/** @param {string | null | undefined} since */
function formatCompleteness(since) {
    return since ? `Complete since ${new Date(since).toLocaleString("en-GB", { timeZoneName: "short" })}` : "Complete for every retained day";
}

/** @param {Session} session */
export function startTable(session) {
    const [id, region] = ["id", "region"].map(getAddressParameter);
    const selection = new URLSearchParams(id ? { id } : region ? { region } : {});
    const scope = id ? "store" : region ? "region" : session.scope;
    const [heading, selects] = [h("div"), h("div", { class: "fields" })];
    const [from, to] = ["from", "to"].map((name) => h("input", { type: "date", name, min: "1990-01-01" }));
    const controls = h("div", { class: "controls filters" }, selects,
        h("label", {}, h("small", {}, "From"), from), h("label", {}, h("small", {}, "To"), to));
    const chart = createChartCard("Over time", "", (value) => formatMoney(value, null));
    const ranking = card("Ranking");
    ranking.aside.className = "controls";
    getElement("figures").append(h("div", { class: "heading" }, heading), controls, chart.element, ranking.element);
    let requestCount = 0;

    async function load() {
        const request = ++requestCount;
        /** @type {TableDefinition[] | undefined} */
        const tables = (await fetchDocument(`api/tables?${selection}`))?.tables;
        if (!tables) return;
        if (tables.length === 0) return showNotice("No table to show", `No [table] section covers this ${scope}.`);
        const names = tables.map(({ name }) => name);
        const definition = tables[names.indexOf(chooseName(names, "table"))];
        const measures = definition.measures.map(({ name }) => name);
        const groups = [...definition.groups, "date"];
        const [measure, group] = [chooseName(measures, "measure"), chooseName(groups, "group", groups.find((name) => name !== "store_id"))];
        const range = { ...Object.fromEntries(selection), table: definition.name, from: getAddressParameter("from"), to: getAddressParameter("to") };
        const rankingQuery = new URLSearchParams({ ...range, group, sort: measure ? `-${measure}` : "" });
        const isByWindow = range.from === range.to && definition.window_s < DAY_S;
        /** @type {(TableResult & ApiError | null)[]} */
        const [ranked, dated] = await Promise.all([
            fetchDocument(`api/table?${rankingQuery}&limit=${ROWS_MAX}`),
            fetchDocument(`api/table?${new URLSearchParams({ ...range, group: isByWindow ? "window_start" : "date", limit: `${CHART_STEPS_MAX}` })}`),
        ]);
        if (request !== requestCount || !ranked || !dated) return;

        /** @type {TableRows} */
        const { currency, rows, found } = selectCurrency(ranked, getAddressParameter("currency"));
        updateChildren(selects, renderSelect("Table", "table", names, definition.name), renderSelect("Measure", "measure", measures, measure),
            renderSelect("Group", "group", groups, group), renderCurrencySelect(ranked, currency));
        const since = definition.measures.find(({ name }) => name === measure)?.complete_since;
        document.title = `${definition.name} · tillring`;
        updateChildren(heading, h("h1", {}, definition.name), h("p", {},
            [id || region || session.name || "The whole chain", ranked.from <= ranked.to && formatDate(ranked.from, ranked.to), formatCompleteness(since)].filter(Boolean).join(" · ")));
        const refusal = [ranked, dated].find(({ error }) => error);
        chart.element.hidden = Boolean(refusal);
        if (refusal) {
            updateChildren(ranking.aside);
            return updateChildren(ranking.body, empty(formatError(refusal)));
        }
        if (document.activeElement !== from) from.value = ranked.from;
        if (document.activeElement !== to) to.value = ranked.to;

        /** @type {TableRows} */
        const { rows: steps } = selectCurrency(dated, currency ?? "");
        chart.draw(steps.map((step) => (isByWindow ? formatWindowStart(String(step.window_start)) : String(step.date))),
            [{ label: isByWindow ? `${measure}, on this browser's clock` : measure, shape: "bar", tone: "accent", values: steps.map((step) => (step[measure] == null ? null : Number(step[measure]))) }]);
        updateChildren(ranking.aside,
            h("span", {}, [currency && `Amounts in ${currency}`, found > rows.length && `The first ${rows.length} of ${formatCount(found)}`].filter(Boolean).join(" · ")),
            h("a", { class: "button", href: `api/table.csv?${rankingQuery}`, download: `${definition.name}-${ranked.from}-${ranked.to}.csv` }, "Download CSV"));
        updateChildren(ranking.body, renderRanking(definition, rows, group, measure));
    }

    controls.addEventListener("change", ({ target }) => {
        const { name, value, validity } = /** @type {HTMLInputElement} */ (target);
        if (!validity.valid) return;
        updateAddress(target === from || target === to ? { from: from.value, to: to.value } : { [name]: value });
        load();
    });
    controls.addEventListener("focusout", ({ target }) => target instanceof HTMLInputElement && load());

    // The stream reports freshness, and says when the table may have changed.
    subscribe(`api/${scope}/stream?${selection}`, throttle(REFRESH_MS, load));
}
