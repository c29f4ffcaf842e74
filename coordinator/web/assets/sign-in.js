// Exchanges a token for a cookie.  The token comes from the form or from "#token=", which browsers never send.
// This file is also the sign-in form's inline script, so it imports nothing.
const field = /** @type {HTMLInputElement | null} */ (document.getElementById("token"));

/** @param {string} [token] without it, only the cookie is sent */
function requestHomePage(token) {
    const headers = new Headers(token === undefined ? {} : { Authorization: `Bearer ${token.replace(/[^ -~]/g, "?").trim()}` });
    return fetch("./", { method: "HEAD", headers, cache: "no-store" });
}

/**
 * Returns the reason for a failure, or an empty string.
 * @param {string} token
 */
async function exchangeToken(token) {
    try {
        const response = await requestHomePage(token);
        if (response.status === 401)
            return response.headers.get("WWW-Authenticate")?.includes("expired")
                ? "That token has expired. Ask for a new one."
                : "That is not the token. Ask whoever runs tillring for yours.";
        if (!response.ok) return `tillring cannot be reached (HTTP status ${response.status}). Try again in a moment.`;
        return (await requestHomePage()).status === 401 ? "The token is right, but this browser blocks the cookie. Allow cookies for this site." : "";
    } catch {
        return "tillring cannot be reached. Try again in a moment.";
    }
}

/** @param {string[]} spellings of one token */
async function signIn(spellings) {
    let failure = "";
    for (const token of spellings) if (!(failure = await exchangeToken(token))) return location.reload();
    const refusal = document.getElementById("refusal");
    if (refusal) refusal.textContent = failure;
}

/**
 * A "%" may be an escape or part of the token, so both readings are tried.
 * @param {string} text
 */
function listSpellings(text) {
    return [...new Set([text.replace(/%([2-7][0-9a-f])/gi, (_, hex) => String.fromCharCode(parseInt(hex, 16))), text])];
}

export async function signInFromFragment() {
    const match = /^#token=(.+)/.exec(location.hash);
    if (!match) return;
    history.replaceState(null, "", location.pathname + location.search);
    await signIn(listSpellings(match[1]));
}

addEventListener("hashchange", signInFromFragment);
if (field) {
    field.form?.addEventListener("submit", (event) => {
        event.preventDefault();
        signIn([field.value]);
    });
    signInFromFragment();
}
