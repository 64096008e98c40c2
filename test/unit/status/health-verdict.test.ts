import { expect, test } from "vitest";
import { HealthVerdict } from "../../../src/status/health-verdict.ts";

const RESULTS = { "+": undefined, "-": { of: "app", message: "down" }, e: { of: "envoy", message: "starting" } };

// A caret marks each result that is reported.
test.for([
  [1, 1, "++--++", "^ ^ ^ "],
  [2, 3, "+-++--+---+++", "   ^     ^ ^ "],
  [1, 1, "ee--+", "^ ^ ^"],
])("with thresholds %i and %i, %s is reported at %j", ([successThreshold, failureThreshold, results, reports]) => {
  const verdict = new HealthVerdict({ successThreshold, failureThreshold });
  expect([...results].map((result) => (verdict.shouldReport(RESULTS[result]) ? "^" : " ")).join("")).toBe(reports);
});
