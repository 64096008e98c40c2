import javascript from "@eslint/js";
import globals from "globals";
import typescript from "typescript-eslint";

const ENTRY_POINTS = ["cli", "demo", "fleet"];
const FEATURES = [
  "bootstrap",
  "envoy",
  "xds",
  "identity",
  "dns",
  "status",
  "wasm",
  "capture",
  "inspect",
  "control-plane",
  "standby",
];
/** Each may import those after it. */
const FOUNDATIONS = ["admin", "snapshot", "state", "config", "wire", "pki", "base"];

/** Imports point down: entry points, then features, then foundations. See docs/architecture.md. */
function mayNotImport(folder, others) {
  const regex = `^(\\.\\./)+((${others.join("|")})/|agent(-services|-reporting)?\\.ts$|main\\.ts$)`;
  const message =
    "Imports point down the tiers, and features do not import each other. Wire them in src/agent-services.ts.";
  return {
    files: [`src/${folder}/**`],
    rules: { "no-restricted-imports": ["error", { patterns: [{ regex, message }] }] },
  };
}

export default typescript.config(
  { ignores: ["dist", "src/wire/generated"] },
  javascript.configs.recommended,
  { languageOptions: { globals: globals.node } },
  { files: ["**/*.ts"], extends: [typescript.configs.recommended] },
  {
    files: ["src/**/*.ts"],
    extends: [typescript.configs.recommendedTypeChecked],
    languageOptions: { parserOptions: { projectService: true, tsconfigRootDir: import.meta.dirname } },
    rules: {
      "@typescript-eslint/explicit-function-return-type": ["error", { allowExpressions: true }],
      "@typescript-eslint/no-non-null-assertion": "error",
      "@typescript-eslint/switch-exhaustiveness-check": ["error", { considerDefaultExhaustiveForUnions: true }],
      eqeqeq: "error",
    },
  },
  ...FEATURES.map((feature) =>
    mayNotImport(feature, [...ENTRY_POINTS, ...FEATURES.filter((other) => other !== feature)]),
  ),
  ...FOUNDATIONS.map((foundation, tier) =>
    mayNotImport(foundation, [...ENTRY_POINTS, ...FEATURES, ...FOUNDATIONS.slice(0, tier)]),
  ),
);
