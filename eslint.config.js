import js from "@eslint/js";
import globals from "globals";

export default [
  { ignores: ["target/", "tmp/", "**/*.bundle.js"] },
  js.configs.recommended,
  {
    rules: { eqeqeq: "error", "no-var": "error", "prefer-const": "error", "no-eval": "error", "no-new-func": "error" },
  },
  {
    files: ["ext/**/*.js"],
    languageOptions: { globals: globals.browser },
    rules: {
      // Names come from programs and files, and must never be parsed as markup.
      "no-restricted-properties": [
        "error",
        ...["innerHTML", "outerHTML", "insertAdjacentHTML"].map((property) => ({ property })),
      ],
    },
  },
  { ignores: ["ext/**"], languageOptions: { globals: { ...globals.node, ...globals.browser } } },
];
