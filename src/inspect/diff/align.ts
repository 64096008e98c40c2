import { commonEnds } from "./wire.ts";

/** Positions in the earlier and the later list. One is absent for an item that came or went. */
export type Pairing = readonly [before: number | undefined, after: number | undefined];

/** Beyond this many comparisons, items are paired by position. */
const LARGEST_TABLE = 4_000_000;

/** The positions of a longest common subsequence. */
function commonItems(before: readonly string[], after: readonly string[]): [number, number][] {
  const width = after.length + 1;
  if ((before.length + 1) * width > LARGEST_TABLE) return [];
  const table = new Uint32Array((before.length + 1) * width);
  const longestFrom = (row: number, column: number): number => table[row * width + column] ?? 0;
  for (let row = before.length - 1; row >= 0; row--) {
    for (let column = after.length - 1; column >= 0; column--) {
      const skipping = Math.max(longestFrom(row + 1, column), longestFrom(row, column + 1));
      table[row * width + column] = before[row] === after[column] ? longestFrom(row + 1, column + 1) + 1 : skipping;
    }
  }
  const common: [number, number][] = [];
  for (let row = 0, column = 0; row < before.length && column < after.length;) {
    if (before[row] === after[column]) common.push([row++, column++]);
    else if (longestFrom(row + 1, column) >= longestFrom(row, column + 1)) row++;
    else column++;
  }
  return common;
}

/** Pairs up the items that differ between two lists, so that one insertion does not make all that follow it differ. */
export function alignByContent(before: readonly string[], after: readonly string[]): Pairing[] {
  const { head, tail } = commonEnds(before, after, (one, other) => one === other);
  const [earlier, later] = [before.slice(head, before.length - tail), after.slice(head, after.length - tail)];
  const pairings: Pairing[] = [];
  let [row, column] = [0, 0];
  for (const [nextRow, nextColumn] of [...commonItems(earlier, later), [earlier.length, later.length] as const]) {
    while (row < nextRow || column < nextColumn) {
      pairings.push([row < nextRow ? head + row++ : undefined, column < nextColumn ? head + column++ : undefined]);
    }
    [row, column] = [nextRow + 1, nextColumn + 1];
  }
  return pairings;
}

/** Pairs up items by their names, which must be unique in each list. */
export function alignByName(before: readonly string[], after: readonly string[]): Pairing[] {
  const positionBefore = new Map(before.map((name, index) => [name, index]));
  const remaining = new Set(after);
  const gone = before.flatMap((name, index): Pairing[] => (remaining.has(name) ? [] : [[index, undefined]]));
  return [...gone, ...after.map((name, index): Pairing => [positionBefore.get(name), index])];
}
