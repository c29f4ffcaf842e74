// The table of all stores.  The server searches, sorts and pages it, so it costs the same for any chain.
import { updateChildren, h } from "./dom.js";
import { formatCount, money } from "./format.js";
import { renderAge } from "./freshness.js";
import { fetchDocument, throttle } from "./live.js";
import { card, empty, getAddressParameter, renderClockFlag, renderVelocity, renderStoreLink, table, updateAddress } from "./parts.js";

const PAGE_ROWS = 25;
const REFRESH_MS = 1000;

/** @type {(import("./parts.js").Column<StoreSummary> & {key: string})[]} */
const COLUMNS = [
    {
        key: "store_name",
        title: "Store",
        cell: (store) => h("span", {}, renderStoreLink(store), " ", store.store_name && h("small", { class: "wide" }, store.store_id), " ", renderClockFlag(store)),
    },
    { key: "region", title: "Region", class: "wide", cell: (store) => store.region },
    {
        key: "newest_sale_at",
        title: "Last sale",
        class: "number wide",
        cell: (store) => store.newest_sale_at && renderAge(store.newest_sale_at),
    },
    { key: "usual_by_now", title: "Usual by now", class: "number wide", cell: (store) => store.usual_by_now && money(store.usual_by_now, store.currency) },
    { key: "sales_today", title: "Sales today", class: "number", cell: (store) => money(store.sales_today, store.currency) },
    { key: "velocity", title: "Pace", class: "number", cell: (store) => renderVelocity(store.velocity) },
];

/** @param {URLSearchParams} selection */
export function createDirectoryCard(selection) {
    const { element, aside, body } = card("All stores");
    const search = h("input", { type: "search", maxlength: "60", placeholder: "Search by name, id or region", "aria-label": "Search the stores" });
    const position = h("span", { class: "muted" });
    const [previous, next] = ["Previous", "Next"].map((label) => h("button", { type: "button" }, label));
    aside.replaceWith(search);
    element.id = "stores";
    element.append(h("div", { class: "controls pager" }, position, previous, next));

    const savedSort = getAddressParameter("sort");
    const savedColumn = COLUMNS.find(({ key }) => key === savedSort.replace(/^-/, ""));
    let [sortKey, descending] = savedColumn ? [savedColumn.key, savedSort.startsWith("-")] : ["sales_today", true];
    let offset = Math.max(parseInt(getAddressParameter("offset")) || 0, 0);
    let [requests, shown] = [0, false];
    search.value = getAddressParameter("search");
    const getParameters = () => ({ search: search.value, sort: (descending ? "-" : "") + sortKey, offset: offset ? `${offset}` : "" });

    /** @param {{found: number, stores: StoreSummary[]}} page */
    function show({ found, stores }) {
        const columns = COLUMNS.map((column) => ({
            ...column,
            title: h("button", { type: "button", value: column.key }, column.title),
            sorted: column.key !== sortKey ? undefined : descending ? "descending" : "ascending",
        }));
        updateChildren(body, found ? table(columns, stores, (store) => store.store_id) : empty(`No store matches “${search.value}”.`));
        updateChildren(position, found > 0 && `${formatCount(offset + 1)}–${formatCount(offset + stores.length)} of ${formatCount(found)}`);
        previous.disabled = offset === 0;
        next.disabled = offset + PAGE_ROWS >= found;
        if (!shown && location.hash === "#stores") element.scrollIntoView();
        shown = true;
    }

    // A failure is not reported here: the stream fails too, and shows the warning.
    async function load() {
        const request = ++requests;
        const page = await fetchDocument(`api/stores?${new URLSearchParams({ ...Object.fromEntries(selection), ...getParameters(), limit: `${PAGE_ROWS}` })}`);
        if (!page?.stores || request !== requests) return;
        if (offset > 0 && page.stores.length === 0) showPage(0);
        else show(page);
    }

    /** @param {number} nextOffset */
    function showPage(nextOffset) {
        offset = nextOffset;
        updateAddress(getParameters(), "#stores");
        load();
    }

    search.addEventListener("input", () => showPage(0));
    previous.addEventListener("click", () => showPage(Math.max(offset - PAGE_ROWS, 0)));
    next.addEventListener("click", () => showPage(offset + PAGE_ROWS));
    body.addEventListener("click", ({ target }) => {
        if (!(target instanceof HTMLButtonElement)) return;
        descending = target.value === sortKey ? !descending : Boolean(target.closest(".number"));
        sortKey = target.value;
        showPage(0);
    });
    addEventListener("keydown", (event) => {
        if (event.key !== "/" || event.target === search) return;
        event.preventDefault();
        search.focus();
    });

    return { element, refresh: throttle(REFRESH_MS, load) };
}
