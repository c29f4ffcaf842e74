const js = require("@eslint/js");
const globals = require("globals");

module.exports = [
    js.configs.recommended,
    { languageOptions: { globals: globals.browser }, rules: { eqeqeq: ["error", "smart"], "prefer-const": "error" } },
    { files: ["eslint.config.js", "t/**"], languageOptions: { globals: globals.node } },
];
