import { Scope } from "../../src/base/scope.ts";

const openScopes: Scope[] = [];

/** Stops whatever the work adopted, however it ends. */
export async function withScope<Result>(work: (scope: Scope) => Promise<Result>): Promise<Result> {
  const scope = new Scope(console);
  openScopes.push(scope);
  try {
    return await work(scope);
  } finally {
    await scope.stop();
    openScopes.splice(openScopes.indexOf(scope), 1);
  }
}

/** For an interrupt. */
export async function stopEverything(): Promise<void> {
  await Promise.all(openScopes.map((scope) => scope.stop()));
}
