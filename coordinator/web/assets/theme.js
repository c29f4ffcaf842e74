// The light or dark theme.  It follows the system setting until the user chooses one.
import { getElement, h } from "./dom.js";

const KEY = "tillring-theme";
const root = document.documentElement;
const systemIsDark = matchMedia("(prefers-color-scheme: dark)");
const probe = h("span", { hidden: true });

/** Returns undefined if the browser denies access, and the choice then lasts only as long as the page. */
function findStorage() {
    try {
        return localStorage;
    } catch {
        return undefined;
    }
}

export function startTheme() {
    document.body.append(probe);
    root.dataset.theme = findStorage()?.getItem(KEY) ?? "";
    getElement("theme").addEventListener("click", () => {
        const dark = root.dataset.theme ? root.dataset.theme === "dark" : systemIsDark.matches;
        root.dataset.theme = dark ? "light" : "dark";
        findStorage()?.setItem(KEY, root.dataset.theme);
    });
}

/** @param {() => void} callback */
export function onThemeChange(callback) {
    systemIsDark.addEventListener("change", callback);
    getElement("theme").addEventListener("click", callback);
}

/**
 * Resolves a colour variable of theme.css, which a canvas cannot use directly.
 * @param {string} name
 */
export function getThemeColour(name) {
    probe.style.color = `var(--${name})`;
    return getComputedStyle(probe).color;
}
