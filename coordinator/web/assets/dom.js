// Builds and updates elements.  Text only ever becomes text nodes, so no name can turn into markup.

/**
 * An attribute that is false or missing is left out.
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {Record<string, string | boolean | null | undefined>} attributes
 * @param {...Child} children
 */
export function h(tag, attributes = {}, ...children) {
    const element = document.createElement(tag);
    for (const [name, value] of Object.entries(attributes))
        if (value != null && value !== false) setAttribute(element, name, value === true ? "" : value);
    element.append(...children.filter((child) => child != null && child !== false));
    return element;
}

/** @param {string} id */
export function getElement(id) {
    return /** @type {HTMLElement} */ (document.getElementById(id));
}

/**
 * Replaces the children of `parent` with the fewest DOM changes, so that focus, selection and open details
 * survive an update.
 * @param {Element} parent
 * @param {...Child} children
 */
export function updateChildren(parent, ...children) {
    reconcileChildren(parent, h("div", {}, ...children));
}

/**
 * The Content-Security-Policy forbids style attributes, but not the style object.
 * @param {HTMLElement} element
 * @param {string} name
 * @param {string} value
 */
function setAttribute(element, name, value) {
    if (name === "style") element.style.cssText = value;
    else element.setAttribute(name, value);
}

// A pointer that has not moved since the last key press or click is not being used to read.
let isPointerActive = false;
for (const type of ["pointermove", "keydown", "click"]) addEventListener(type, () => (isPointerActive = type === "pointermove"), true);

/** @param {Node} node */
const getKey = (node) => (node instanceof HTMLElement ? node.dataset.key : undefined);

/** @param {Node} node */
function isActiveRow(node) {
    if (!(node instanceof HTMLElement) || getKey(node) === undefined) return false;
    const selection = getSelection();
    return node.contains(document.activeElement) || (isPointerActive && node.matches(":hover")) ||
        (selection?.type === "Range" && node.contains(selection.anchorNode));
}

/**
 * Keeps the row that the user is reading at its index, while the other rows are reordered around it.  If it has
 * left the list, it is marked as outdated.  Both arrays are modified.
 * @param {ChildNode[]} present
 * @param {ChildNode[]} targetNodes
 */
function pinActiveRow(present, targetNodes) {
    const index = present.findIndex(isActiveRow);
    if (index < 0) return;
    const targetIndex = targetNodes.findIndex((node) => getKey(node) === getKey(present[index]));
    const row = /** @type {HTMLElement} */ (targetIndex < 0 ? present[index].cloneNode(true) : targetNodes.splice(targetIndex, 1)[0]);
    row.classList.toggle("outdated", targetIndex < 0);
    present.splice(0, Math.max(index - targetNodes.length, 0)).forEach((node) => node.remove());
    targetNodes.splice(index, 0, row);
}

/**
 * @param {Node} parent
 * @param {Node} model
 */
function reconcileChildren(parent, model) {
    const targetNodes = [...model.childNodes];
    const present = [...parent.childNodes];
    pinActiveRow(present, targetNodes);
    present.slice(targetNodes.length).forEach((node) => node.remove());
    targetNodes.forEach((node, index) => {
        const old = present[index];
        if (!old) parent.appendChild(node);
        else if (old.nodeName !== node.nodeName) old.replaceWith(node);
        else if (old instanceof HTMLElement && node instanceof HTMLElement) reconcileElement(old, node);
        else if (old.nodeValue !== node.nodeValue) old.nodeValue = node.nodeValue;
    });
}

/**
 * @param {HTMLElement} element
 * @param {HTMLElement} model
 */
function reconcileElement(element, model) {
    for (const name of element.getAttributeNames())
        if (name !== "open" && !model.hasAttribute(name)) element.removeAttribute(name);
    for (const { name, value } of model.attributes)
        if (element.getAttribute(name) !== value) setAttribute(element, name, value);
    reconcileChildren(element, model);
    if (element instanceof HTMLSelectElement) element.selectedIndex = [...element.options].findIndex((option) => option.defaultSelected);
}
