// One configuration for all JavaScript here. Run it with `npm --prefix tests run lint`.

import js from "@eslint/js";
import globals from "globals";

export default [
  { ignores: ["build*/", "**/dist/"] },
  js.configs.recommended,
  {
    rules: {
      eqeqeq: "error",
      "no-eval": "error",
      "no-implied-eval": "error",
      "no-new-func": "error",
      "no-unused-vars": ["error", { argsIgnorePattern: "^_" }],
      "no-var": "error",
      "prefer-const": "error",
    },
  },
  {
    // Node scripts also hold the functions that Playwright and Puppeteer run in a page.
    ignores: ["web/**"],
    languageOptions: { globals: { ...globals.node, ...globals.browser } },
  },
  {
    files: ["web/**"],
    languageOptions: { globals: globals.browser },
    rules: {
      "no-restricted-properties": [
        "error",
        ...["innerHTML", "outerHTML", "insertAdjacentHTML", "srcdoc"].map((property) => ({
          property,
          message: "Text from a guest must stay text: build elements with h().",
        })),
      ],
    },
  },
];
