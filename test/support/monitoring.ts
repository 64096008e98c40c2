import { readFileSync } from "node:fs";
import { resolve } from "node:path";
import { load as loadYaml } from "js-yaml";

export const projectPath = (path) => resolve(import.meta.dirname, "../..", path);
export const readProjectFile = (path) => readFileSync(projectPath(path), "utf8");

export const ALERTS = loadYaml(readProjectFile("deploy/monitoring/alerts.yaml")).groups.flatMap(({ rules }) => rules);

const dashboard = JSON.parse(readProjectFile("deploy/monitoring/dashboard.json"));
export const PANEL_QUERIES = dashboard.panels.flatMap(({ targets = [] }) => targets.map(({ expr }) => expr));
export const VARIABLE_QUERIES = dashboard.templating.list
  .filter(({ type }) => type === "query")
  .map(({ query }) => query);
