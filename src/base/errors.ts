import { closest } from 'fastest-levenshtein'

/** A value that cannot be used. The message gives the fix; the loader adds the place and the value. */
export class BadValue extends Error {
  constructor(
    message: string,
    readonly path: PropertyKey[] = [],
  ) {
    super(message)
  }
}

/** One line for each mistake, ready to print. */
export class ConfigError extends Error {}

export function didYouMean(name: string, valid: readonly string[]): string {
  const lower = valid.map((candidate) => candidate.toLowerCase())
  return `Did you mean "${valid[lower.indexOf(closest(name.toLowerCase(), lower))]}"?`
}
