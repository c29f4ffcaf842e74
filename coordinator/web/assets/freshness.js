// Shows the age of the data in the top bar, and a warning banner when the data is not live.
import { getElement, updateChildren, h } from "./dom.js";
import { formatDuration } from "./format.js";

const STALE_S = 120;

/** @type {Pulse | undefined} */
let pulse;
let pulseAtMs = Date.now();
let connected = true;
/** @type {string[]} */
let missingSlices = [];

/** Uses the server's clock, because a wall screen's clock may be wrong. */
export function getServerTimeMs() {
    return pulse ? Date.parse(pulse.now) + Date.now() - pulseAtMs : Date.now();
}

/** @param {string} time */
export function getAgeSeconds(time) {
    return (getServerTimeMs() - Date.parse(time)) / 1000;
}

/**
 * Returns an element such as "5 s ago", which goes on counting between updates.
 * @param {string} time
 */
export function renderAge(time) {
    return h("time", { class: "age", datetime: time }, formatAge(time));
}

/** @param {string} time */
function formatAge(time) {
    return `${formatDuration(getAgeSeconds(time))} ago`;
}

/** @returns {{level: string, label: string, warning?: string}} */
function assessFreshness() {
    if (!connected) {
        const since = new Date(pulseAtMs).toLocaleTimeString("en-GB");
        return { level: "broken", label: "Cut off", warning: `Not live. Nothing has come from tillring since ${since}. Reconnecting…` };
    }
    if (!pulse) return { level: "waiting", label: "Connecting" };
    if (pulse.state === "unreachable")
        return { level: "broken", label: "Stalled", warning: "Not live. The daemon does not answer." };
    if (pulse.state && pulse.state !== "running")
        return { level: "stale", label: "Waiting", warning: `Not live. tillring is ${pulse.state}.` };
    if (!pulse.newest_event_at) return { level: "waiting", label: "No data" };
    const age = getAgeSeconds(pulse.newest_event_at);
    if (age > STALE_S)
        return { level: "stale", label: "Stale", warning: `Not live. The newest event is ${formatDuration(Math.max(age, STALE_S))} old.` };
    return { level: "live", label: "Live" };
}

/** A problem is added to the freshness warning, and never replaces it. */
function assessStatus() {
    const freshness = assessFreshness();
    const problems = [
        missingSlices.length > 0 && `The figures are incomplete: no answer from slice ${missingSlices.join(", ")}.`,
        connected && pulse?.problem && `tillring needs attention: ${pulse.problem}`,
    ].filter(Boolean);
    if (problems.length === 0) return freshness;
    return { level: "broken", label: freshness.warning ? freshness.label : "Problem", warning: [freshness.warning ?? [], ...problems].flat().join(" ") };
}

function show() {
    const { level, label, warning } = assessStatus();
    for (const element of document.querySelectorAll("time.age")) updateChildren(element, formatAge(element.getAttribute("datetime") ?? ""));
    const age = pulse?.newest_event_at &&
        h("span", {}, h("span", { class: "wide" }, "newest event "), formatDuration(getAgeSeconds(pulse.newest_event_at)), h("span", { class: "wide" }, " ago"));
    updateChildren(getElement("freshness"), h("b", {}, label), age);
    updateChildren(getElement("warning"), warning);
    getElement("freshness").dataset.level = getElement("warning").dataset.level = level;
    getElement("warning").hidden = !warning;
    document.body.classList.toggle("cut-off", !connected);
}

/** @param {Pulse} latest */
export function handlePulse(latest) {
    [pulse, pulseAtMs, connected] = [latest, Date.now(), true];
    show();
}

/** @param {string[]} slices */
export function handleMissingSlices(slices) {
    missingSlices = slices;
    show();
}

export function handleDisconnect() {
    connected = false;
    show();
}

setInterval(show, 1000);
