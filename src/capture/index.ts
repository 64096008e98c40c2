import { AgentError } from "../base/errors.ts";
import type { Logger } from "../base/log.ts";
import type { Family } from "../config/capture-values.ts";
import { chooseBackend, NEEDS_PRIVILEGE, plainProgram, readBackends, restore, type Backend } from "./backends.ts";
import { dnsRules } from "./dns-rules.ts";
import type { Capture } from "./host.ts";
import { mangleRules } from "./mangle-rules.ts";
import {
  installedMark,
  NO_RULES,
  ownPart,
  planChange,
  ruleSetOf,
  strayExclusions,
  type Plan,
  type RuleSet,
} from "./plan.ts";
import type { RunProgram } from "./programs.ts";
import { redirectRules } from "./redirect-rules.ts";
import { addRoutes, removeRoutes, routeCommands, routedMark } from "./routes.ts";
import type { Rule } from "./rule.ts";

export { resolveCapture, thisHost, type Capture } from "./host.ts";
export { programRunner } from "./programs.ts";
export { validateCapture } from "./validation.ts";

/** What becomes of the capture rules of one backend and family. */
interface Change extends Plan {
  readonly family: Family;
  readonly backend: Backend;
  readonly wanted: RuleSet;
  readonly strays: readonly Rule[];
}

export function captureRules(capture: Capture, family: Family): RuleSet {
  return ruleSetOf([...mangleRules(capture, family), ...redirectRules(capture, family), ...dnsRules(capture, family)]);
}

/** What a run would do on a clean host or, for a cleanup, after the same flags. The rules can be fed to iptables. */
export function describeDryRun(capture: Capture): string {
  const sections = capture.families.map((family) => {
    const rules = captureRules(capture, family);
    const { script } = capture.cleanupOnly ? planChange(rules, NO_RULES) : planChange(NO_RULES, rules);
    return `# ${plainProgram(family)}-restore --noflush\n${script}`;
  });
  const routes = capture.cleanupOnly ? [] : routeCommands(capture).map((command) => `# ip ${command.join(" ")}\n`);
  return [...sections, ...routes].join("");
}

/** The rules belong in one backend. A copy in the other, or in a family that is not captured, is to go. */
function planFamily(capture: Capture, family: Family, run: RunProgram): Change[] {
  const { backends, complaints } = readBackends(family, capture.backend, run);
  const isCaptured = capture.families.includes(family);
  if (isCaptured && backends.length === 0) {
    const message = `cannot read the IPv${family} rules: ${complaints.join("; ")}`;
    throw new AgentError("NO_IPTABLES", message, { remedy: NEEDS_PRIVILEGE });
  }
  const rules = captureRules(capture, family);
  const chosen = isCaptured && !capture.cleanupOnly ? chooseBackend(backends, run) : undefined;
  const changes = backends.map((backend) => {
    const wanted = backend === chosen ? rules : NO_RULES;
    const strays = backend.saved.chains.length > 0 ? strayExclusions(backend.saved, rules) : [];
    return {
      family,
      backend,
      wanted,
      strays,
      ...planChange(ownPart(backend.saved, rules), wanted, capture.forceApply),
    };
  });
  // New rules go in before old ones go out, so that traffic is never left uncaptured.
  return changes.sort((a, b) => b.wanted.rules.length - a.wanted.rules.length);
}

function refuseConflicts(changes: readonly Change[]): void {
  const change = changes.find(({ conflict }) => conflict !== undefined);
  if (!change) return;
  throw new AgentError(
    "CAPTURE_CONFLICT",
    `${change.backend.program} holds other capture rules than these: ${change.conflict}`,
    {
      remedy: "Nothing was changed. Add --reconcile to replace them, or remove them with --cleanup-only.",
    },
  );
}

function applyChange({ backend, wanted, script, strays }: Change, run: RunProgram, log: Logger): void {
  if (script !== "") {
    log.debug(`input of ${backend.program}-restore:\n${script}`);
    restore(backend, script, run);
    const done = wanted.rules.length > 0 ? `applied ${wanted.rules.length} capture rules` : "removed the capture rules";
    log.info(`${backend.program}: ${done}`);
  } else if (wanted.rules.length > 0) {
    log.info(`${backend.program}: the ${wanted.rules.length} capture rules are already in place`);
  }
  for (const { table, chain, spec } of strays) {
    log.warn(
      "a rule exempts an interface that these flags do not name, and was left in place. If an earlier -c or -k made " +
        `it, remove it with: ${backend.program} -t ${table} -D ${chain} ${spec}`,
    );
  }
}

/** Brings the kernel's rules and routes in line with the flags. Everything is planned before anything changes. */
export function applyCapture(capture: Capture, run: RunProgram, log: Logger): void {
  const changes = ([4, 6] as const).flatMap((family) => planFamily(capture, family, run));
  if (!capture.reconcile && !capture.cleanupOnly) refuseConflicts(changes);
  // Routes come first: TPROXY rules without them would drop inbound traffic.
  if (!capture.cleanupOnly) addRoutes(capture, run);
  for (const change of changes) applyChange(change, run, log);
  for (const { family, backend } of changes) {
    const earlierMark = installedMark(backend.saved);
    if (earlierMark && earlierMark !== routedMark(capture, family)) removeRoutes(family, earlierMark, run);
  }
  if (capture.cleanupOnly && changes.every(({ script }) => script === ""))
    log.info("there are no capture rules to remove");
}
