import type { z } from 'zod'
import { BadValue, ConfigError } from '../base/errors.js'
import { type ConfigFile, readConfigFile } from './file.js'
import { type Route, resolveRoutes } from './routes.js'
import { configSchema, type Written } from './schema.js'

export interface Config extends Omit<Written, 'upstream' | 'defaults' | 'routes'> {
  /** In order. The last one takes requests that match no other. */
  routes: Route[]
  /** Settings in the file that a flag or a variable replaced, for the log. */
  overridden: string[]
}

/** A flag or an environment variable, which beats the file. */
export interface Override {
  path: [string] | [string, string]
  value: string
  /** What to call it in an error, such as `--listen`. */
  origin: string
}

export interface Sources {
  file: string | undefined
  overrides: Override[]
  env: NodeJS.ProcessEnv
}

interface Mistake {
  path: PropertyKey[]
  fix: string
  unknown?: boolean
}

const NO_FILE: ConfigFile = { data: {}, unset: [], locate: () => 'oncegate' }
const SECRET = /^(admin\.token|store\.encryptionKeys)/

export function loadConfig(sources: Sources): Config {
  return load(sources, (written, overridden) => {
    const { upstream = written.defaults.upstream, defaults: _, routes: __, ...rest } = written
    if (!upstream) {
      const fix =
        'Name the API to protect: --upstream http://127.0.0.1:3000, ONCEGATE_UPSTREAM, or "upstream" in a file.'
      throw new BadValue(fix, ['upstream'])
    }
    return { ...rest, overridden, routes: resolveRoutes(written, upstream) }
  })
}

/** For commands that need no upstream. */
export function loadStoreConfig(sources: Sources): Config['store'] {
  return load(sources, (written) => written.store)
}

function load<T>({ file, overrides, env }: Sources, finish: (written: Written, overridden: string[]) => T): T {
  const source = file ? readConfigFile(file, env) : NO_FILE

  const { unset } = source
  const data = overrides.reduce((data, { path, value }) => withValue(data, path, value), source.data)
  const explain = (mistakes: Mistake[]): ConfigError => {
    const origin = (path: PropertyKey[]): string =>
      overrides.find((override) => override.path.join() === path.join())?.origin ?? source.locate(path)
    return new ConfigError(mistakes.map((mistake) => `${origin(mistake.path)}: ${describe(mistake, data)}`).join('\n'))
  }

  if (unset.length > 0) {
    const lines = unset.map(
      ({ place, name }) => `${place}: \${${name}} is not set. Set it, or write \${${name}:-fallback}.`,
    )
    throw new ConfigError(lines.join('\n'))
  }
  const parsed = configSchema.safeParse(data)
  if (!parsed.success) throw explain(parsed.error.issues.flatMap(toMistakes))
  const overridden = overrides
    .filter(({ path, value }) => (valueAt(source.data, path) ?? value) !== value)
    .map(({ path, origin }) => `${origin} replaces ${path.join('.')} at ${source.locate(path)}`)
  try {
    return finish(parsed.data, overridden)
  } catch (error) {
    throw error instanceof BadValue ? explain([{ path: error.path, fix: error.message }]) : error
  }
}

function withValue(data: unknown, [name, ...rest]: string[], value: string): unknown {
  if (name === undefined) return value
  // Left as it is, for the schema to refuse.
  if (data !== undefined && (typeof data !== 'object' || Array.isArray(data))) return data
  return { ...data, [name]: withValue((data as Record<string, unknown> | undefined)?.[name], rest, value) }
}

function valueAt(data: unknown, path: PropertyKey[]): unknown {
  return path.reduce((parent, step) => (parent as Record<PropertyKey, unknown> | undefined)?.[step], data)
}

function toMistakes(issue: z.core.$ZodIssue): Mistake[] {
  if (issue.code !== 'unrecognized_keys') return [{ path: issue.path, fix: issue.message }]
  const hints = issue.message.split('\n')
  return issue.keys.map((key, i) => ({ path: [...issue.path, key], fix: hints[i] as string, unknown: true }))
}

function describe({ path, fix, unknown }: Mistake, data: unknown): string {
  const name = path
    .map((step) => (typeof step === 'number' ? `[${step}]` : `.${String(step)}`))
    .join('')
    .slice(1)
  if (unknown) return `unknown setting ${JSON.stringify(name)}. ${fix}`
  const value = valueAt(data, path)
  const subject = name || 'the file'
  if (value === undefined || value === null) return `${subject} is missing. ${fix.replace(/ Put quotes.*/, '')}`
  if (SECRET.test(name) || typeof value === 'object') return `${subject} is not valid. ${fix}`
  const shown = String(value)
    .replace(/(\/\/|^).*@/s, '$1…@')
    .replace(/(password=)[^&]*/gi, '$1…')
  return `${subject} cannot be ${JSON.stringify(shown.slice(0, 200))}. ${fix}`
}
