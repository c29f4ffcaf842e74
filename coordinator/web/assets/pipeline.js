// The pipeline view: whether tillring keeps up, and what is wrong if it does not.
import { createChartCard } from "./charts.js";
import { getElement, updateChildren, h } from "./dom.js";
import { formatBytes, count, formatPlural, formatCount, formatDuration, formatPercent } from "./format.js";
import { getAgeSeconds } from "./freshness.js";
import { subscribe } from "./live.js";
import { card, chip, empty, list, stat } from "./parts.js";

const RECENT_BATCHES = 10;
const LAGGING_SPLITS_MAX = 3;

/** @param {Batch} batch */
const getBatchTimeMs = (batch) => batch.exchange_ms + batch.commit_ms + batch.fold_ms;

/**
 * @param {number} lag
 * @param {string} unit
 */
const formatLag = (lag, unit) => (unit === "bytes" ? formatBytes(lag) : formatPlural(lag, "message"));

/**
 * Messages and bytes cannot be added, so each unit that a source uses has its own figure.
 * @param {Source[]} sources
 */
function renderLagStats(sources) {
    const units = [...new Set(sources.map((source) => source.lag_unit))];
    return units.map((unit) => {
        const matching = sources.filter((source) => source.lag_unit === unit);
        const lag = matching.reduce((sum, source) => sum + (source.lag ?? 0), 0);
        const failingCount = matching.filter((source) => source.problem).length;
        return stat(units.length === 1 ? "Lag" : unit === "bytes" ? "File lag" : "Kafka lag",
            unit === "bytes" ? h("data", { value: String(lag) }, formatBytes(lag)) : count(lag),
            failingCount ? chip("bad", `${formatPlural(failingCount, "source")} failing`) : unit === "bytes" ? "Of files, not yet read" : "Messages not yet read");
    });
}

/** @param {Pipeline} pipeline */
function renderStats({ status, batches }) {
    const recent = batches.slice(-RECENT_BATCHES).map(getBatchTimeMs).sort((a, b) => a - b);
    return [
        stat("Events a second", count(status.rate.events_per_second), `${formatBytes(status.rate.bytes_per_second)} a second`),
        stat("Batch time", recent.length ? `${formatCount(recent[recent.length >> 1])} ms` : "–", `The trigger is ${formatCount(status.trigger_ms)} ms`),
        ...renderLagStats(status.sources),
        stat("Restarts", count(status.restarts), "Of the workers, after a failure"),
        stat("State", formatBytes(status.state_bytes), `On disk, for ${formatPlural(status.stores, "store")}`),
        stat("Memory", formatBytes(status.memory.used_bytes), `Of a budget of ${formatBytes(status.memory.budget_bytes)}`),
    ];
}

/** @param {Finding[]} findings */
function renderFindings(findings) {
    return h("div", { class: "findings" }, ...findings.map(({ summary, evidence, remedy }) => h("article", {},
        h("h3", {}, summary),
        evidence && h("p", { class: "muted" }, evidence),
        remedy && h("p", {}, remedy))));
}

/**
 * Each reason keeps its element, and an open one keeps its examples, so that nothing changes while it is read.
 * @param {HTMLElement} parent
 * @param {Rejects[]} allRejects
 */
function updateRejects(parent, allRejects) {
    const elements = new Map([...parent.querySelectorAll("details")].map((element) => [element.dataset.reason, element]));
    for (const { reason, description, count: rejectCount, examples } of allRejects) {
        const element = elements.get(reason) ?? parent.appendChild(h("details", { "data-reason": reason }, h("summary"), h("section")));
        const [summary, body] = element.children;
        elements.delete(reason);
        updateChildren(summary, count(rejectCount), h("b", {}, reason), " ", h("small", {}, description));
        if (element.open && body.querySelector("p")) continue;
        updateChildren(body,
            ...examples.map(({ source, position, detail, payload }) => h("div", {},
                h("p", {}, detail, " ", h("small", {}, `${source}, ${position}`)),
                payload && h("pre", {}, payload))),
            examples.length === 0 && h("div", { class: "muted" }, "No example has been found so far."));
    }
    elements.forEach((element) => element.remove());
}

/** @param {(Child | 0)[]} lines */
function renderLines(lines) {
    const shown = lines.filter(Boolean).map((line) => h("div", {}, line || null));
    return shown.length > 0 && h("span", {}, ...shown);
}

/** @param {Source} source */
function renderSourceDetail({ problem, splits, gaps, lag_unit }) {
    return renderLines([
        problem,
        ...splits.filter(({ lag }) => lag > 0).slice(0, LAGGING_SPLITS_MAX).map(({ name, lag }) => `${name}: ${formatLag(lag, lag_unit)} behind`),
        ...gaps.map(({ topic, partition, first, last, cause }) => `${topic}/${partition}: offsets from ${first}${last == null ? "" : ` to ${last}`} were ${cause}`),
    ]);
}

/** @param {Status} status */
function renderMaintenance({ backup, dimensions, provisional_bytes, tables }) {
    const backupState = backup.running ? "Running" : backup.last ? `Up to batch ${formatCount(backup.last.batch)}` : "None yet";
    return list([
        { name: "Backup", amount: backupState, extra: backup.to && renderHealth(backup.failure?.problem ?? null), detail: backup.failure?.problem },
        { name: "Dimensions", amount: dimensions ? null : "None", detail: dimensions },
        ...(provisional_bytes > 0 ? [{ name: "Provisional events", amount: formatBytes(provisional_bytes) }] : []),
        ...tables.map(({ name, since, errors }) => ({
            name: `Table ${name}`,
            amount: since && `Since ${new Date(since).toLocaleString("en-GB")}`,
            extra: errors ? chip("warn", formatPlural(errors, "expression error")) : renderHealth(null),
        })),
    ], "");
}

/** @param {NonNullable<Status["recount"]>} recount */
function renderRecount({ from, to, store, table, dry_run, phase, events, progress }) {
    return list([{
        name: [`${from} to ${to}`, store && `store ${store}`, table && `table ${table}`, dry_run && "dry run"].filter(Boolean).join(" · "),
        amount: `${formatPlural(events, "event")}, ${formatPercent(progress)}`,
        extra: chip("warn", phase),
        share: progress,
    }], "");
}

/** @param {Cluster} cluster */
function renderCluster({ nodes, missing_slices }) {
    return list([
        ...missing_slices.map((slice) => ({ name: `Slice ${slice}`, extra: chip("bad", "Missing") })),
        ...nodes.map(({ id, host, role, slice, self, caught_up }) => ({
            name: h("span", {}, `Slice ${slice} `, h("small", {}, `${host}, ${id}${self ? ", this node" : ""}`)),
            amount: role,
            extra: caught_up ? chip("good", "Caught up") : chip("warn", "Catching up"),
        })),
    ], "No node has reported yet.");
}

/** @param {string | null} problem */
const renderHealth = (problem) => (problem ? chip("bad", "Failing") : chip("good", "OK"));

/** @param {Status} status */
function renderLists({ workers, sources, sinks }) {
    return [
        list(workers.map((worker) => ({
            name: h("span", {}, `Worker ${worker.number} `, h("small", {}, `${formatPlural(worker.shards.length, "shard")}, ${formatBytes(worker.memory_bytes)}`)),
            amount: `${formatPercent(worker.busy)} busy`,
            share: worker.busy,
        })), "No worker is running."),
        list(sources.map(({ name, kind, lag, lag_unit, problem, rejected_share }, index) => ({
            detail: renderSourceDetail(sources[index]),
            name: h("span", {}, name, " ", h("small", {}, kind)),
            amount: lag ? `${formatLag(lag, lag_unit)} behind` : !problem && "Caught up",
            extra: !problem && rejected_share >= 0.01 ? chip("warn", `${formatPercent(rejected_share)} rejected`) : renderHealth(problem),
        })), "There is no source."),
        list(sinks.map(({ name, lag_batches, rows_refused, problem }) => ({
            name,
            detail: renderLines([rows_refused && `${formatPlural(rows_refused, "row")} refused`, problem]),
            amount: lag_batches ? `${formatPlural(lag_batches, "batch")} behind` : !problem && "Caught up",
            extra: renderHealth(problem),
        })), "No sink is set up. Add a [sink NAME] to copy the tables elsewhere."),
    ];
}

/**
 * @param {Pipeline} pipeline
 * @returns {import("./charts.js").Series[]}
 */
function buildTimeSeries({ batches, status }) {
    return [
        { label: "Trigger", shape: "line", tone: "warn", values: batches.map(() => status.trigger_ms) },
        { label: "Exchange", shape: "bar", tone: "accent-soft", values: batches.map((batch) => batch.exchange_ms) },
        { label: "Commit", shape: "bar", tone: "accent", values: batches.map((batch) => batch.commit_ms) },
        { label: "Apply", shape: "bar", tone: "muted", values: batches.map((batch) => batch.fold_ms) },
    ];
}

export function startPipeline() {
    const heading = h("div");
    const doctor = card("The doctor's findings");
    const stats = h("dl", { class: "stats" });
    const times = createChartCard("Batch time, in ms", "half", (ms) => `${formatCount(ms)} ms`);
    const input = createChartCard("Input, by batch", "half", formatCount);
    const lists = ["Workers", "Sources", "Sinks"].map((title) => card(title, "third"));
    const rejects = card("Rejects", "two-thirds");
    const events = card("Every event", "third");
    const [noRejects, reasons] = [empty("No event has been rejected."), h("div")];
    rejects.body.append(noRejects, reasons);
    const [maintenance, recount, cluster] = [card("Maintenance"), card("Recount"), card("Cluster")];
    const cards = [recount, cluster, times, input, ...lists, rejects, events, maintenance];
    getElement("figures").append(h("div", { class: "heading" }, heading), doctor.element, stats, ...cards.map((each) => each.element));
    document.title = "Pipeline · tillring";

    subscribe("api/pipeline/stream", (/** @type {Pipeline} */ pipeline) => {
        const { status, batches } = pipeline;
        const findings = pipeline.doctor?.findings ?? status.problems.map((summary) => ({ summary }));
        // The doctor's response is cached for longer than the status, so either can be the first to show a problem.
        const healthChip = findings.length ? chip("warn", formatPlural(findings.length, "finding")) : status.healthy ? chip("good", "Healthy") : chip("bad", "Unhealthy");
        updateChildren(heading, h("h1", {}, "Pipeline ", healthChip, " ", status.restarts > 0 && chip("warn", formatPlural(status.restarts, "restart"))),
            h("p", {}, `Started ${formatDuration(getAgeSeconds(status.started_at))} ago · ${status.state} · batch ${formatCount(status.batch)}`));
        doctor.element.hidden = findings.length === 0;
        updateChildren(doctor.body, renderFindings(findings));
        updateChildren(stats, ...renderStats(pipeline));

        const labels = batches.map((batch) => String(batch.batch));
        times.draw(labels, buildTimeSeries(pipeline));
        const rates = batches.map((batch) => Math.round((1000 * batch.events) / Math.max(batch.read_ms, 1)));
        input.draw(labels, [{ label: "Events a second", shape: "bar", tone: "accent", values: rates }]);

        renderLists(status).forEach((content, index) => updateChildren(lists[index].body, content));
        updateRejects(reasons, pipeline.rejects);
        noRejects.hidden = pipeline.rejects.length > 0;
        updateChildren(maintenance.body, renderMaintenance(status));
        recount.element.hidden = !status.recount;
        updateChildren(recount.body, status.recount && renderRecount(status.recount));
        cluster.element.hidden = !status.cluster;
        updateChildren(cluster.aside, status.cluster?.name);
        updateChildren(cluster.body, status.cluster && renderCluster(status.cluster));
        const counters = Object.entries(status.events).map(([name, number]) =>
            ({ name: name[0].toUpperCase() + name.slice(1), amount: count(number) }));
        updateChildren(events.body, list(counters, ""));
    });
}
