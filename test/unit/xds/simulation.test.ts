import { setImmediate } from "node:timers/promises";
import { test } from "vitest";
import { simulate } from "./model/simulation.ts";

const FIRST_SEED = Number(process.env.SIMULATION_SEED ?? 1);
const SCHEDULES = Number(process.env.SIMULATION_SCHEDULES ?? 3000);

test(`the invariants hold and Envoy converges in ${SCHEDULES} random schedules`, { timeout: 0 }, async () => {
  for (let seed = FIRST_SEED; seed < FIRST_SEED + SCHEDULES; seed++) {
    simulate(seed);
    // Lets the test runner hear that this worker is alive.
    if (seed % 200 === 0) await setImmediate();
  }
});
