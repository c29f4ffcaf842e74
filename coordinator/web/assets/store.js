// The store view: one day of one store, on its own clock.
import { createDayCard } from "./charts.js";
import { getElement, updateChildren, h } from "./dom.js";
import { formatClockTime, count, formatPlural, formatCount, formatDate, money, formatPercent, formatWindowLabel } from "./format.js";
import { subscribe } from "./live.js";
import { bar, renderBestSellers, card, empty, renderClockFlag, renderSalesStats, stat, table } from "./parts.js";
import { createProductCards } from "./products.js";

const DAY_MS = 86400000;

/** @param {Store} store */
function renderHeading(store) {
    const facts = [store.store_name && store.store_id, store.region, formatDate(store.date), `${store.timezone.replaceAll("_", " ")} time`];
    if (store.now && store.newest_sale_at && Number(store.sales_today) !== 0)
        facts.push(`last sale at ${formatClockTime(store.newest_sale_at, store.timezone)}`);
    return [
        h("h1", {}, h("bdi", {}, store.store_name ?? store.store_id), " ", renderClockFlag(store)),
        h("p", {}, facts.filter(Boolean).join(" · ")),
    ];
}

/** @param {Store} store */
function getPresentWindow(store) {
    // A window of a whole day would only repeat today's figures.
    return store.window_s * 1000 < DAY_MS ? store.now : null;
}

/** @param {Store} store */
function renderStats(store) {
    const { currency, conversion, basket_sales, basket_units } = store;
    const now = getPresentWindow(store);
    return [
        ...renderSalesStats(store, store.now != null, store.baseline),
        now && stat(formatWindowLabel(store.window_s), money(store.sales_now, currency), `${now.from} to ${now.to}`),
        store.footfall > 0 && stat("Footfall", count(store.footfall), "People counted"),
        conversion && stat("Conversion", formatPercent(conversion), formatPlural(store.receipts, "receipt")),
        basket_sales && stat("Average basket", money(basket_sales, currency), `${formatCount(basket_units ?? 0)} items`),
    ];
}

/** @param {Store} store */
function renderCategoryTable(store) {
    if (store.categories.length === 0) return empty("Nothing was sold or moved on this day.");
    const best = Number(store.categories[0].total_sales);
    const hasStock = Number(store.stock_in) !== 0 || Number(store.stock_out) !== 0;
    /** @type {(import("./parts.js").Column<Category> | false | null)[]} */
    const columns = [
        {
            title: "Category",
            cell: (row) => h("span", {}, h("bdi", {}, row.category), " ", h("small", { class: "wide" }, row.department)),
        },
        { title: "", class: "gauge wide", cell: (row) => bar(Number(row.total_sales) / Math.abs(best)) },
        { title: store.now ? "Today" : "Sales", class: "number", cell: (row) => money(row.total_sales, store.currency) },
        getPresentWindow(store) && { title: formatWindowLabel(store.window_s), class: "number", cell: (row) => money(row.sales_now, store.currency) },
        { title: "Units", class: "number", cell: (row) => count(row.units) },
        hasStock && { title: "Stock in", class: "number", cell: (row) => count(row.stock_in) },
        hasStock && { title: "Stock out", class: "number", cell: (row) => count(row.stock_out) },
    ];
    return table(columns.filter((column) => column !== false && column !== null), store.categories, (row) => row.category, "stacked");
}

/** @param {(date: string) => void} pick is given "" for today, which then moves on at midnight */
function createDayPicker(pick) {
    const input = h("input", { type: "date", min: "1990-01-01", max: "9999-12-31", "aria-label": "Day" });
    const earlier = h("button", { type: "button", "aria-label": "The day before" }, "←");
    const later = h("button", { type: "button", "aria-label": "The day after" }, "→");
    const today = h("button", { type: "button" }, "Today");
    let shownDate = "";
    // A typed date after today is shown too, so that the figures always belong to the date in the box.
    const choose = () => input.value && !input.validity.rangeUnderflow && pick((shownDate = input.value) === input.max ? "" : input.value);
    /** @param {number} days */
    function move(days) {
        input.valueAsNumber += days * DAY_MS;
        choose();
    }
    input.addEventListener("change", choose);
    input.addEventListener("blur", () => (input.value = shownDate));
    earlier.addEventListener("click", () => move(-1));
    later.addEventListener("click", () => move(1));
    today.addEventListener("click", () => pick(""));

    /** @param {Store} store */
    function show(store) {
        if (input.max !== store.today) input.max = store.today;
        shownDate = store.date;
        if (document.activeElement !== input) input.value = shownDate;
        later.disabled = store.date >= store.today;
        today.disabled = store.date === store.today;
    }
    return { element: h("div", { class: "controls" }, earlier, input, later, today), show };
}

export function startStore() {
    const query = new URLSearchParams(location.search);
    const heading = h("div");
    const picker = createDayPicker(pick);
    const stats = h("dl", { class: "stats" });
    const day = createDayCard();
    const sellers = card("Top sellers", "third");
    const categories = card("By category");
    categories.aside.className = "controls";
    const products = createProductCards(new URLSearchParams({ id: query.get("id") ?? "" }));
    const cards = [day, sellers, ...products.cards, categories];
    getElement("figures").append(h("div", { class: "heading" }, heading, picker.element), stats, ...cards.map((each) => each.element));

    /** @param {Store} store */
    function show(store) {
        document.title = `${store.store_name ?? store.store_id} · tillring`;
        updateChildren(heading, ...renderHeading(store));
        picker.show(store);
        updateChildren(stats, ...renderStats(store));
        day.show(store.curve, store.now != null, store.currency);
        products.refresh(store.now ? "" : store.date);

        const hasCurrentSales = getPresentWindow(store) && store.categories.some((row) => Number(row.sales_now) > 0);
        const rows = store.categories.map((row) => ({ name: row.category, sales: hasCurrentSales ? row.sales_now : row.total_sales }));
        updateChildren(sellers.aside, hasCurrentSales ? formatWindowLabel(store.window_s) : "The whole day");
        updateChildren(sellers.body, renderBestSellers(rows, store.currency, store.now ? "Nothing sold yet today." : "Nothing was sold on this day.", 7));

        const href = `api/export?${new URLSearchParams({ id: store.store_id, date: store.date, format: "spreadsheet" })}`;
        updateChildren(categories.aside,
            store.category_count > store.categories.length && `The first ${store.categories.length} of ${formatCount(store.category_count)}`,
            h("a", { class: "button", href, download: true }, "Download CSV"));
        updateChildren(categories.body, renderCategoryTable(store));
    }

    /** @param {string} date */
    function pick(date) {
        if (/^\d{4}-\d\d-\d\d$/.test(date) && new Date(date).toJSON()?.startsWith(date)) query.set("date", date);
        else query.delete("date");
        history.replaceState(null, "", `?${query}`);
        subscribe(`api/store/stream?${query}`, show);
    }
    pick(query.get("date") ?? "");
}
