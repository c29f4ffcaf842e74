// Starts the view that the address names, or the user's own view if the token does not open that one.
import { startChain } from "./chain.js";
import { getElement, updateChildren, h } from "./dom.js";
import { handleDisconnect } from "./freshness.js";
import { fetchDocument } from "./live.js";
import { startPipeline } from "./pipeline.js";
import { signInFromFragment } from "./sign-in.js";
import { startStore } from "./store.js";
import { startTable } from "./table.js";
import { startTheme } from "./theme.js";

const RETRY_MS = 2000;

/** @returns {Promise<Session>} */
async function loadSession() {
    for (;;) {
        const session = await fetchDocument("api/session");
        if (session?.scope) return session;
        if (session?.status === 401) location.reload();
        handleDisconnect();
        await new Promise((resolve) => setTimeout(resolve, RETRY_MS));
    }
}

/** @param {Session} session */
function getHomeUrl({ scope, name }) {
    return scope === "chain" ? "./" : `${scope}?${new URLSearchParams({ [scope === "store" ? "id" : "region"]: name ?? "" })}`;
}

const getViewName = () => location.pathname.split("/").at(-1) || "chain";

/** @param {Session} session */
async function showNavigation(session) {
    const home = getHomeUrl(session);
    const selection = new URLSearchParams([...new URLSearchParams(location.search)].filter(([key]) => key === "id" || key === "region"));
    /** @param {boolean} hasTables */
    function show(hasTables) {
        /** @type {(view: string, label: string, href: string) => HTMLElement} */
        const link = (view, label, href) => h("a", { href, "aria-current": view === getViewName() && "page" }, label);
        updateChildren(getElement("views"),
            link(session.scope, { chain: "Chain", region: "Region", store: "Store" }[session.scope], home),
            session.scope !== "store" && link("store", "Stores", `${home}#stores`),
            hasTables && link("table", "Tables", selection.size ? `table?${selection}` : "table"),
            session.scope === "chain" && link("pipeline", "Pipeline", "pipeline"));
    }
    show(false);
    show((await fetchDocument("api/tables"))?.tables?.length > 0);
}

startTheme();
// A screen that is already signed in may be given another token.
await signInFromFragment();
const session = await loadSession();
const permittedViews = { chain: [getViewName()], region: ["region", "store", "table"], store: ["store", "table"] }[session.scope];
if (!permittedViews.includes(getViewName())) history.replaceState(null, "", getHomeUrl(session) + location.hash);
showNavigation(session);

/** @type {Record<string, (session: Session) => void>} */
const views = { chain: startChain, region: startChain, store: startStore, table: startTable, pipeline: startPipeline };
views[getViewName()](session);
