// The chain view and the region view: every store's own today, added up.
import { createDayCard } from "./charts.js";
import { createDirectoryCard } from "./directory.js";
import { getElement, updateChildren, h } from "./dom.js";
import { count, formatPlural, formatDate, money, formatWindowLabel } from "./format.js";
import { subscribe } from "./live.js";
import {
    card, chip, empty, getAddressParameter, list, renderBestSellers, renderClockFlag, renderCurrencySelect, renderSalesStat,
    renderSalesStats, renderStoreLink, renderVelocity, selectCurrency, showNotice, stat, updateAddress,
} from "./parts.js";
import { createProductCards } from "./products.js";

const LIST_LENGTH_MAX = 6;
const DAY_S = 86400;

/** @param {Chain} chain */
function formatSubtitle({ dates, timezones, by_currency }) {
    return [
        dates.length && formatDate(dates[0], dates.at(-1)),
        timezones > 1 && `${timezones} time zones, each store on its own clock`,
        by_currency && "currencies without an exchange rate are shown apart",
    ].filter(Boolean).join(" · ");
}

/** @param {Chain} chain */
function renderStoreCount(chain) {
    const flagged = chain.stores_flagged;
    const idle = chain.stores - chain.stores_today;
    return stat("Stores", count(chain.stores),
        flagged ? chip("warn", `${flagged} to look at`) : idle ? `${idle} with nothing today` : "No silent store or wrong clock");
}

/**
 * @param {Chain} chain
 * @param {CurrencyTotals} totals
 */
function renderStats(chain, totals) {
    const [sales, ...comparisons] = renderSalesStats(totals, true, chain.baseline);
    return [
        ...(chain.by_currency?.map((each) => renderSalesStat(`Sales today, ${each.currency ?? "no currency"}`, each)) ?? [sales]),
        ...comparisons,
        chain.window_s < DAY_S && stat(formatWindowLabel(chain.window_s), money(totals.sales_now, totals.currency),
            chain.by_currency ? "So far, in this currency" : "So far, in all stores"),
        renderStoreCount(chain),
    ];
}

/**
 * @param {Rank[]} ranks
 * @param {Currency} currency
 */
function renderRanking(ranks, currency) {
    if (ranks.length && ranks.every((rank) => rank.name == null)) return empty("Add a [dimension categories] to group sales by department.");
    return renderBestSellers(ranks.map((rank) => ({ name: rank.name ?? "Other", sales: rank.sales_today })), currency, "Nothing sold yet today.");
}

/** @param {Chain} chain */
function renderRegions({ regions, by_currency }) {
    const items = regions.map((region) => ({
        key: region.name ?? "",
        name: region.name == null ? "Other" : h("a", { href: `region?${new URLSearchParams({ region: region.name })}` }, h("bdi", {}, region.name)),
        amount: h("span", {}, ...(region.by_currency ?? [region]).map((each) => h("div", {}, money(each.sales_today, each.currency)))),
        extra: renderVelocity(region.velocity),
        share: by_currency ? undefined : Number(region.sales_today) / Number(regions[0].sales_today),
    }));
    return list(regions.some((region) => region.name != null) ? items : [], "Add a [dimension stores] to give stores their names and regions.");
}

/**
 * @param {StoreSummary[]} stores
 * @param {string} direction
 */
function renderRankedStores(stores, direction) {
    const items = stores.slice(0, LIST_LENGTH_MAX).map((store) =>
        ({ key: store.store_id, name: renderStoreLink(store), amount: money(store.sales_today, store.currency), extra: renderVelocity(store.velocity) }));
    return list(items, `No store is ${direction} its usual. Stores are ranked once their day is under way, against their earlier days.`);
}

/** @param {Session} session */
export function startChain(session) {
    const isRegion = location.pathname.endsWith("/region");
    const selection = new URLSearchParams(isRegion ? { region: getAddressParameter("region") } : {});
    const [heading, controls] = [h("div"), h("div", { class: "controls" })];
    const stats = h("dl", { class: "stats" });
    const day = createDayCard();
    const [now, hottest, coldest, flagged, categories, departments, regions] =
        ["Selling now", "Hottest stores", "Coldest stores", "To look at", "Top categories", "Departments", "Regions"]
            .map((title, index) => card(title, isRegion && index >= 4 ? "half" : "third"));
    regions.element.hidden = isRegion;
    regions.body.className = "long-list";
    const products = createProductCards(selection);
    const directory = createDirectoryCard(selection);
    const cards = [day, now, ...products.cards, hottest, coldest, flagged, categories, departments, regions, directory];
    getElement("figures").append(h("div", { class: "heading" }, heading, controls), stats, ...cards.map((each) => each.element));
    for (const { aside } of [hottest, coldest, regions]) updateChildren(aside, "Today, against usual");
    for (const { aside } of [categories, departments]) updateChildren(aside, "Today");

    /** @param {Chain} chain */
    function show(chain) {
        document.title = `${chain.region ?? "Chain"} · tillring`;
        if (chain.stores === 0)
            return showNotice("Waiting for the first sale", `Figures appear here as soon as an event is counted${isRegion ? ` for a store in ${chain.region}` : ""}.`,
                session.scope === "chain" && h("a", { class: "button", href: "pipeline" }, "See what is being read"));
        /** @type {CurrencyTotals} */
        const totals = selectCurrency(chain, getAddressParameter("currency"));
        const { currency } = totals;
        controls.onchange = ({ target }) => {
            updateAddress({ currency: /** @type {HTMLSelectElement} */ (target).value });
            show(chain);
        };
        updateChildren(heading, h("h1", {}, ...(isRegion ? ["Today in ", h("bdi", {}, chain.region)] : ["Today across the chain"])), h("p", {}, formatSubtitle(chain)));
        updateChildren(controls, renderCurrencySelect(chain, currency));
        updateChildren(stats, ...renderStats(chain, totals));
        day.show(totals.curve, true, currency);
        updateChildren(now.aside, formatWindowLabel(chain.window_s));
        updateChildren(now.body, renderBestSellers(totals.categories.map(({ name, sales_now }) => ({ name: name ?? "", sales: sales_now })), currency, "Nothing sold yet.", 7));

        updateChildren(hottest.body, renderRankedStores(chain.hottest, "above"));
        updateChildren(coldest.body, renderRankedStores(chain.coldest, "below"));
        updateChildren(flagged.aside, chain.stores_flagged > 0 && formatPlural(chain.stores_flagged, "store"));
        updateChildren(flagged.body, list(chain.flagged.slice(0, LIST_LENGTH_MAX).map((store) => ({ key: store.store_id, name: renderStoreLink(store), extra: renderClockFlag(store) })),
            "No store is silent, and every clock is right."));

        updateChildren(categories.body, renderRanking(totals.categories, currency));
        updateChildren(departments.body, renderRanking(totals.departments, currency));
        updateChildren(regions.body, renderRegions(chain));
        for (const { body } of chain.categories_omitted ? [now, categories, departments] : [])
            updateChildren(body, empty("This chain is too large to add up by category here. Each store's page has its own."));
        products.refresh("", Boolean(chain.by_currency));
        directory.refresh();
    }
    subscribe(isRegion ? `api/region/stream?${selection}` : "api/chain/stream", show);
}
