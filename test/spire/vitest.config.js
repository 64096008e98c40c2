// Apart from the other suites, because no package registry has SPIRE's programs. See docs/certificates.md.
import { defineConfig } from "vitest/config";
import suites from "../../vitest.config.js";

const system = suites.test.projects.find(({ test }) => test.name === "system");

export default defineConfig({ ...system, test: { ...system.test, name: "spire", include: ["test/spire/*.test.ts"] } });
