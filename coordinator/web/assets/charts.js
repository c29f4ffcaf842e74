// Bar and line charts in the page's colours, on Chart.js.
/* global Chart */
import { updateChildren, h } from "./dom.js";
import { formatMoney, formatCompact } from "./format.js";
import { card } from "./parts.js";
import { getThemeColour, onThemeChange } from "./theme.js";

/**
 * `tone` is a colour of theme.css.  Earlier series are drawn over later ones.
 * @typedef {{label: string, shape: "bar" | "line" | "area", tone: string, values: (number | null)[], dotted?: boolean}} Series
 */

/** @param {Series} series */
function buildDataset({ label, shape, tone, values, dotted }) {
    const shared = { label, data: values, backgroundColor: getThemeColour(tone), borderColor: getThemeColour(tone) };
    if (shape === "bar")
        return { ...shared, type: "bar", stack: "bars", borderRadius: 3, barPercentage: 0.8, maxBarThickness: 48 };
    const line = { type: "line", stack: label, pointRadius: dotted ? 3 : 0, cubicInterpolationMode: "monotone" };
    return { ...shared, ...line, fill: shape === "area" && "origin", borderWidth: shape === "area" ? 0 : 2 };
}

/** @param {(value: number) => string} format for tooltips */
function buildOptions(format) {
    const { fontFamily, fontSize } = getComputedStyle(document.body);
    const ticks = { color: getThemeColour("muted"), font: { family: fontFamily, size: parseFloat(fontSize) * 0.8 } };
    /** @param {{dataset: {label: string}, raw: number | null}} item */
    const label = (item) => (item.raw == null ? "" : ` ${item.dataset.label}: ${format(item.raw)}`);
    return {
        animation: false,
        maintainAspectRatio: false,
        interaction: { mode: "index", intersect: false },
        plugins: { legend: { display: false }, tooltip: { callbacks: { label } } },
        scales: {
            x: { stacked: true, grid: { display: false, drawBorder: false }, ticks: { ...ticks, maxRotation: 0, autoSkipPadding: 18 } },
            y: {
                stacked: true,
                beginAtZero: true,
                grid: { color: getThemeColour("line"), drawBorder: false, drawTicks: false },
                ticks: { ...ticks, padding: 8, maxTicksLimit: 6, callback: formatCompact },
            },
        },
    };
}

/**
 * @param {string} title
 * @param {string} width
 * @param {(value: number) => string} format
 */
export function createChartCard(title, width, format) {
    const canvas = h("canvas", { role: "img", "aria-label": title });
    const { element, aside } = card(title, width, h("div", { class: "chart" }, canvas));
    aside.className = "legend";
    /** @type {InstanceType<typeof Chart> | undefined} */
    let chart;
    let redraw = () => {};
    onThemeChange(() => redraw());

    /**
     * @param {string[]} labels
     * @param {Series[]} series
     */
    function draw(labels, series) {
        redraw = () => draw(labels, series);
        updateChildren(aside, ...series.map(({ label, shape, tone }) =>
            h("span", { class: shape === "line" && "line", style: `--swatch: var(--${tone})` }, label)));
        if (!chart) chart = new Chart(canvas, { type: "bar", options: buildOptions(format) });
        chart.data = { labels, datasets: series.map(buildDataset) };
        chart.options = buildOptions(format);
        chart.update();
    }
    return { element, draw };
}

/** A day's sales against the usual, without the hours in which nothing is ever sold. */
export function createDayCard() {
    /** @type {Currency} */
    let shownCurrency = null;
    const { element, draw } = createChartCard("Sales by hour", "two-thirds", (value) => formatMoney(value, shownCurrency));
    /**
     * @param {Step[]} curve
     * @param {boolean} running false for a past day
     * @param {Currency} currency
     */
    function show(curve, running, currency) {
        shownCurrency = currency;
        const trading = curve.map((step) => Number(step.total_sales) !== 0 || Number(step.usual) !== 0);
        const hasUsual = curve.some((step) => Number(step.usual) !== 0);
        const steps = hasUsual ? curve.slice(Math.max(trading.indexOf(true) - 1, 0), trading.lastIndexOf(true) + 2) : curve;
        const valuesOf = (/** @type {keyof Step} */ key) => steps.map((step) => Number(step[key]));

        /** @type {Series[]} */
        const series = [{ label: running ? "Today" : "This day", shape: "bar", tone: "accent", values: valuesOf("total_sales") }];
        // The present hour is only partly over, and across zones only some stores have reached the later ones.
        const usualSoFar = valuesOf("usual_by_now").map((value) => value || null);
        if (hasUsual) {
            series.unshift({ label: running ? "Usual so far" : "Usual", shape: "line", tone: "text", values: usualSoFar, dotted: true });
            if (running) series.push({ label: "Usual day", shape: "area", tone: "track", values: valuesOf("usual") });
        }
        if (curve.some((step) => Number(step.last_week) !== 0))
            series.unshift({ label: running ? "Last week" : "The week before", shape: "line", tone: "warn", values: valuesOf("last_week"), dotted: curve.length === 1 });
        draw(curve.length === 1 ? ["The whole day"] : steps.map((step) => step.from), series);
    }
    return { element, show };
}
