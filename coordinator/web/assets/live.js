// Keeps one event stream open while the page is visible, and reconnects after any failure.
import { handleDisconnect, handleMissingSlices, handlePulse } from "./freshness.js";
import { h } from "./dom.js";
import { formatError } from "./format.js";
import { showNotice } from "./parts.js";

const STREAM_TIMEOUT_MS = 7000; // three pulses
const FETCH_TIMEOUT_MS = 30000;
const RETRY_MS = 1000;

/** @type {EventSource | undefined} */
let source;
let timer = 0;
let connect = () => {};

function disconnect() {
    source?.close();
    clearTimeout(timer);
}

/**
 * Returns the JSON body whatever the status, or null if there is none.
 * @param {string} url
 * @returns {Promise<any>}
 */
export function fetchDocument(url) {
    return fetch(url, { signal: AbortSignal.timeout(FETCH_TIMEOUT_MS) }).then((response) => response.json()).catch(() => null);
}

/**
 * Returns a function that runs `load` at once, or else `intervalMs` after the previous run has ended.
 * @param {number} intervalMs
 * @param {() => Promise<unknown>} load
 */
export function throttle(intervalMs, load) {
    let [isBusy, isRequested] = [false, false];
    return async () => {
        isRequested = true;
        if (isBusy) return;
        isBusy = true;
        while (isRequested) {
            isRequested = false;
            await load();
            await new Promise((resolve) => setTimeout(resolve, intervalMs));
        }
        isBusy = false;
    };
}

async function retry() {
    const failedSource = source;
    const wasRefused = source?.readyState === EventSource.CLOSED;
    disconnect();
    // EventSource does not expose the HTTP status, so ask for the document itself.
    const response = wasRefused && await fetchDocument(failedSource?.url.replace("/stream", "") ?? "");
    if (source !== failedSource) return;
    if (response?.error && response.status < 500) return showError(response);
    handleDisconnect();
    // Jitter keeps a chain's screens from all reconnecting at once.
    timer = setTimeout(connect, RETRY_MS * (0.5 + Math.random()));
}

function resetTimeout() {
    clearTimeout(timer);
    timer = setTimeout(retry, STREAM_TIMEOUT_MS);
}

/** @param {ApiError} refusal */
function showError(refusal) {
    const sentence = formatError(refusal);
    if (refusal.status === 401) location.reload();
    else if (refusal.status === 404) showNotice("No such store yet", sentence, h("a", { class: "button", href: "./#stores" }, "Find a store"));
    else showNotice("The figures cannot be shown", sentence, refusal.status < 500 && h("a", { class: "button", href: "./" }, "Go to your own view"));
}

/**
 * Replaces any previous subscription.
 * @template {{missing_slices?: string[]}} Document
 * @param {string} url
 * @param {(document: Document) => void} show
 */
export function subscribe(url, show) {
    /** @param {Document} update */
    function showUpdate(update) {
        showNotice();
        handleMissingSlices(update.missing_slices ?? []);
        show(update);
    }
    connect = () => {
        disconnect();
        // Browsers limit the connections to a host, so background tabs must not hold any.
        if (document.hidden) return;
        source = new EventSource(url);
        source.addEventListener("error", retry);
        for (const [name, callback] of Object.entries({ update: showUpdate, refusal: showError, pulse: handlePulse }))
            source.addEventListener(name, (event) => {
                resetTimeout();
                callback(JSON.parse(event.data));
            });
        resetTimeout();
    };
    connect();
}

document.addEventListener("visibilitychange", () => connect());
