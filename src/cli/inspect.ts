import { METHODS } from 'node:http'
import { BadValue, ConfigError } from '../base/errors.js'
import { formatDuration, formatSize, formatStatuses } from '../base/units.js'
import { loadConfig, type Sources } from '../config/load.js'
import type { Route } from '../config/routes.js'
import { jsonSchema } from '../config/schema.js'
import type { Template } from '../config/selector.js'
import { covers, Router } from '../request/router.js'
import { splitTarget } from '../request/target.js'
import { print, table } from './terminal.js'

export async function check(sources: Sources): Promise<number> {
  if (!sources.file) throw new ConfigError('Name the file to check with --config.')
  const count = loadConfig(sources).routes.length - 1
  await print(`${sources.file} is valid: ${count} route${count === 1 ? '' : 's'}\n`)
  return 0
}

export async function schema(): Promise<number> {
  await print(`${JSON.stringify(jsonSchema(), null, 2)}\n`)
  return 0
}

export async function explain(sources: Sources, written: string, target: string): Promise<number> {
  const method = written.toUpperCase()
  const { path } = splitTarget(Buffer.from(target).toString('latin1'))
  if (!METHODS.includes(method) || path[0] !== '/')
    throw new BadValue('Give a method and a path, such as POST /payments.')
  const { route, segments } = new Router(loadConfig(sources).routes).match(method, path)
  const parameters = (route.pattern?.segments ?? []).flatMap((segment, i) =>
    segment.startsWith(':') ? [[`path.${segment.slice(1)}`, segments[i] as string]] : [],
  )
  const texts = (items: { text: string }[]): string => items.map(({ text }) => text).join(', ')
  const durations = ['ttl', 'unknownTtl', 'wait', 'timeout', 'deadline', 'lockWait'] as const
  await print(
    table([
      ['route', route.pattern ? route.name : 'none matches, so the defaults apply'],
      ...parameters,
      ['protected', protection(route, method)],
      ['upstream', route.upstream],
      ['key', route.key === 'request' ? route.key : choices(route.key) || 'false'],
      ['forwardKey', String(route.forwardKey)],
      ['requireKey', String(route.requireKey)],
      ['caller', route.caller?.map(describeCaller).join(', ') ?? 'the host name and headers'],
      ['lock', texts(route.lock) || 'none'],
      ...durations.map((name) => [name, formatDuration(route[name])]),
      ['onUnknown', route.onUnknown],
      ['release', formatStatuses(route.release) || 'none'],
      ['unknown', formatStatuses(route.unknown) || 'none'],
      ['ignore', texts(route.ignore) || 'none'],
      ['replayCookies', String(route.replayCookies)],
      ['maxRequestBody', formatSize(route.maxRequestBody)],
      ['maxStoredResponse', formatSize(route.maxStoredResponse)],
    ]),
  )
  return 0
}

function protection(route: Route, method: string): string {
  if (!covers(route, method)) return `no: ${method} passes through unless a route's match names it`
  if (route.lock.length > 0 || route.requireKey) return 'always'
  if (route.key === 'request') return 'when it has a caller'
  return route.key.length > 0 ? 'when it has a key' : 'no: there is no key and no lock'
}

function describeCaller({ text, selectors }: Template): string {
  return selectors.length > 0 ? text : `${text} (a constant: everyone is one caller)`
}

/** A selector that stands alone is shown without braces. */
function choices(templates: Template[]): string {
  return templates.map(({ text }) => text.replace(/^\{([^{}]*)\}$/, '$1')).join(', ')
}
