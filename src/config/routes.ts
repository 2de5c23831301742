import { BadValue } from '../base/errors.js'
import type { Pattern } from './pattern.js'
import { DEFAULT_SETTINGS, type Written, type WrittenSettings } from './schema.js'
import { type Selector, SOURCES, type Source, type Template } from './selector.js'

/** What must be at hand before a selector can be read. */
export interface Needs {
  body: boolean
  jwt: boolean
}

export interface Route extends Omit<typeof DEFAULT_SETTINGS, 'release' | 'unknown'> {
  /** The `match` text, or `default`. */
  name: string
  pattern: Pattern | undefined
  upstream: string
  /** The first that is present wins. */
  caller: Template[] | undefined
  /**
   * Anyone can be this route's caller, which is a constant or the host name, and it prefers a second run to a lost
   * request. See `Identity.isStray`.
   */
  displacesStrays: boolean
  release: ReadonlySet<number>
  /** Without those in `release`. */
  unknown: ReadonlySet<number>
  /** How long a client may stall while it sends its body or reads its answer. */
  stall: number
  /** The headers that hold a key and nothing else. */
  keyHeaders: string[]
  /** The names in `ignore`, by where they come from. */
  ignored: Record<Source, string[]>
  /** Whether different callers are different users. One user can have any number of credentials. */
  callersAreUsers: boolean
  /** The body fields that the key, the caller and the locks use. */
  fields: string[]
  needs: { key: Needs; caller: Needs; lock: Needs }
}

const LONGEST_STALL = 30_000
const CREDENTIAL = /auth|cookie|token|key|secret|sess|sid|jwt|jti|cert|sig|hmac|hash|digest|nonce/i

/** The routes in order, and last the one for requests that match none. */
export function resolveRoutes(config: Written, upstream: string): Route[] {
  const routes = config.routes.map(({ match, ...own }, i) => resolve(config, upstream, own, match, ['routes', i]))
  return [...routes, resolve(config, upstream, {}, undefined, ['defaults'])]
}

function resolve(
  config: Written,
  upstream: string,
  own: WrittenSettings,
  pattern: Pattern | undefined,
  place: PropertyKey[],
): Route {
  const stated = { ...config.defaults, ...own }
  const settings = { ...DEFAULT_SETTINGS, ...stated }
  const { key, caller, lock, ignore, deadline } = settings
  const refuse = (name: keyof WrittenSettings, fix: string): never => {
    throw new BadValue(fix, name in own ? [...place, name] : ['defaults', name])
  }

  if (key === 'request' && !(caller && stated.ttl)) {
    refuse('key', 'This needs "caller" and "ttl" as well: whose requests count as one, and for how long.')
  }
  if (own.requireKey && key.length === 0) refuse('requireKey', 'This route has "key: false". Remove one of the two.')

  const keys = key === 'request' ? [] : selectorsOf(key)
  const used = { key: keys, caller: selectorsOf(caller ?? []), lock: selectorsOf(lock), ignore }
  for (const [name, selectors] of Object.entries(used) as [keyof typeof used, Selector[]][]) {
    for (const selector of selectors) {
      if (selector.source === 'jwt' && !config.jwt) {
        refuse(name, `${selector.text} needs a top-level "jwt" section with "jwks", to verify the token.`)
      }
      if (selector.source === 'path' && name in own && !pattern?.segments.includes(`:${selector.name}`)) {
        refuse(name, `"${pattern?.text}" has no :${selector.name} segment. Use a name from the match.`)
      }
    }
  }

  const release = new Set(settings.release.flat())
  const timeout = Math.min(settings.timeout, deadline)
  const derived = key === 'request' ? { wait: timeout, unknownTtl: settings.ttl, ...stated } : settings
  return {
    name: pattern?.text ?? 'default',
    pattern,
    upstream: stated.upstream ?? upstream,
    key,
    forwardKey: settings.forwardKey,
    requireKey: settings.requireKey && key.length > 0,
    caller,
    displacesStrays:
      settings.onUnknown === 'retry' &&
      caller !== undefined &&
      used.caller.every(({ text }) => text.toLowerCase() === 'header.host'),
    ttl: settings.ttl,
    unknownTtl: Math.max(derived.unknownTtl, settings.lockWait + deadline),
    wait: derived.wait,
    timeout,
    deadline,
    onUnknown: settings.onUnknown,
    release,
    unknown: new Set(settings.unknown.flat().filter((status) => !release.has(status))),
    ignore,
    replayCookies: settings.replayCookies,
    maxRequestBody: settings.maxRequestBody,
    maxStoredResponse: settings.maxStoredResponse,
    lock,
    lockWait: settings.lockWait,
    stall: Math.min(timeout, LONGEST_STALL),
    keyHeaders: key === 'request' ? [] : keyHeadersOf(key),
    ignored: Object.fromEntries(SOURCES.map((source) => [source, namesFrom(ignore, source)])) as Route['ignored'],
    callersAreUsers:
      caller !== undefined && used.caller.every(({ source, name }) => source !== 'cookie' && !CREDENTIAL.test(name)),
    fields: namesFrom([...used.key, ...used.caller, ...used.lock], 'body'),
    needs: { key: needsOf(used.key), caller: needsOf(used.caller), lock: needsOf(used.lock) },
  }
}

/** A header that is only a part of a key, such as a tenant, means something to the upstream and to the caller. */
function keyHeadersOf(templates: Template[]): string[] {
  const whole = templates.flatMap(({ selectors }) =>
    selectors.filter(({ name }) => selectors.length === 1 || name.includes('idempotency')),
  )
  return namesFrom(whole, 'header')
}

function selectorsOf(templates: Template[]): Selector[] {
  return templates.flatMap(({ selectors }) => selectors)
}

function namesFrom(selectors: Selector[], source: Source): string[] {
  return [...new Set(selectors.filter((selector) => selector.source === source).map((selector) => selector.name))]
}

function needsOf(selectors: Selector[]): Needs {
  return { body: namesFrom(selectors, 'body').length > 0, jwt: namesFrom(selectors, 'jwt').length > 0 }
}
