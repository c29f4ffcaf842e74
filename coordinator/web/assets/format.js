// Numbers and times as people read them, in the browser's locale.
import { h } from "./dom.js";

// "negative" keeps an amount that rounds to zero from showing as -0.00.
const cents = new Intl.NumberFormat(undefined, { minimumFractionDigits: 2, maximumFractionDigits: 2, signDisplay: "negative" });
const plain = new Intl.NumberFormat(undefined, { maximumFractionDigits: 1, signDisplay: "negative" });
const short = new Intl.NumberFormat(undefined, { notation: "compact", maximumSignificantDigits: 3 });
const percents = new Intl.NumberFormat(undefined, { style: "percent" });
const dates = new Intl.DateTimeFormat("en-GB", { weekday: "short", day: "numeric", month: "long", year: "numeric", timeZone: "UTC" });

/** @typedef {(value: Decimal | number) => string} Format */
/** @type {Format} */ export const formatCount = (value) => plain.format(value);
/** @type {Format} */ export const formatCompact = (value) => short.format(value);
/** @type {Format} */ export const formatPercent = (value) => percents.format(value);

/** @type {Map<string, Intl.NumberFormat>} */
const currencyFormats = new Map();

/**
 * Intl accepts only three-letter codes, so any other currency follows the number as text.
 * @param {Decimal | number} value
 * @param {Currency} currency
 */
function formatMoneyToParts(value, currency) {
    if (!currency) return cents.formatToParts(value);
    if (!/^[A-Z]{3}$/.test(currency)) return [...cents.formatToParts(value), { type: "literal", value: ` ${currency}` }];
    const format = currencyFormats.get(currency) ?? new Intl.NumberFormat(undefined, { style: "currency", currency, signDisplay: "negative" });
    currencyFormats.set(currency, format);
    return format.formatToParts(value);
}

/** @type {(value: Decimal | number, currency: Currency) => string} */
export const formatMoney = (value, currency) => formatMoneyToParts(value, currency).map((part) => part.value).join("");

/**
 * Rounds the text to the currency's minor unit.  The element's value and tooltip keep every digit.
 * @param {Decimal} value
 * @param {Currency} currency
 */
export function money(value, currency) {
    const parts = formatMoneyToParts(value, currency);
    const texts = parts.map((part) => part.value);
    const point = parts.findIndex((part) => part.type === "decimal");
    const fraction = point >= 0 && h("span", { class: "fraction" }, texts.splice(point).join(""));
    return h("data", { value, title: currency ? `${value} ${currency}` : value }, texts.join(""), fraction);
}

/** @param {ApiError} refusal */
export function formatError({ error }) {
    return `${error[0].toUpperCase()}${error.slice(1)}.`;
}

/** @param {Decimal | number} value */
export function count(value) {
    return h("data", { value: String(value), title: String(value) }, formatCount(value));
}

/**
 * @param {number} number
 * @param {string} noun
 */
export function formatPlural(number, noun) {
    return `${formatCount(number)} ${noun}${number === 1 ? "" : /(ch|s)$/.test(noun) ? "es" : "s"}`;
}

/** @param {number} bytes */
export function formatBytes(bytes) {
    const units = ["B", "KiB", "MiB", "GiB", "TiB"];
    const power = Math.min(Math.floor(Math.log2(Math.max(bytes, 1)) / 10), units.length - 1);
    return `${formatCount(bytes / 1024 ** power)} ${units[power]}`;
}

/** @param {number} seconds */
export function formatDuration(seconds) {
    if (seconds < 60) return `${Math.max(Math.floor(seconds), 0)} s`;
    if (seconds < 2 * 3600) return `${Math.round(seconds / 60)} min`;
    if (seconds < 2 * 86400) return `${Math.round(seconds / 3600)} h`;
    return formatPlural(Math.round(seconds / 86400), "day");
}

/**
 * @param {string} first such as 2026-10-31
 * @param {string} last
 */
export function formatDate(first, last = first) {
    return dates.formatRange(new Date(first), new Date(last));
}

/**
 * If the browser does not know `timeZone`, returns the time labelled as UTC.
 * @param {string} time
 * @param {string} timeZone
 */
export function formatClockTime(time, timeZone) {
    try {
        return new Date(time).toLocaleTimeString("en-GB", { timeZone });
    } catch {
        return `${time.slice(11, 19)} UTC`;
    }
}

/**
 * Returns the label of the current window.
 * @param {number} seconds
 */
export function formatWindowLabel(seconds) {
    if (seconds === 3600) return "This hour";
    return seconds === 86400 ? "This day" : `This ${formatDuration(seconds)} window`;
}
