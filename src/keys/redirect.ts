import { digest } from '../base/digest.js'
import { headerValues } from '../base/headers.js'
import type { Head, Outgoing } from '../http/exchange.js'
import { namesOf } from '../records/names.js'
import { decodeRecord, type KeyRecord } from '../records/record.js'
import type { Identity } from '../request/identity.js'
import { isSameCaller } from './machine.js'
import type { Context, Operation } from './types.js'

// The Fetch standard's limit
const MOST_HOPS = 20

/** RFC 9110, sections 15.4.8 and 15.4.9: the client sends the same request, with the same key, somewhere else. */
export function isRedirect(status: number): boolean {
  return status === 307 || status === 308
}

/** Where an answer sends the client. Empty if it is not a redirect, or leads back to the same URL. */
export function nextUrl({ request }: Operation, { status, headers }: Head): string {
  if (!isRedirect(status)) return ''
  const here = urlOf(request())
  const [location] = headerValues(headers, 'location')
  const next = here && location !== undefined ? URL.parse(location, here.href) : null
  if (!next) return ''
  next.hash = ''
  return next.href === here?.href ? '' : next.href
}

export interface Entry {
  id: string
  bytes: Buffer
  record: KeyRecord | undefined
}

export interface Hop {
  id: string
  /** The redirects that lead there. Guards that they hold are not in its way. */
  passed: string[]
}

/** If this request is following the key's stored redirects, gives the place where it is a new operation. */
export async function followRedirects(context: Context, operation: Operation, first: Entry): Promise<Hop | undefined> {
  const { store, codec } = context
  const { route, request, identity, fingerprint } = operation
  const here = urlOf(request())
  const passed: string[] = []
  const renewals: (() => Promise<unknown>)[] = []
  for (let { id, bytes, record } = first; renewals.length < MOST_HOPS; ) {
    if (record?.state !== 'done' || !isRedirect(record.status)) break
    const next = URL.parse((await codec.unpackAnswer(id, record))?.next ?? '')
    if (!next || !here) break
    // Were a redirect to expire before the operation it leads to, a retry would find the key free.
    const [names, same] = [namesOf(id, record, codec), bytes]
    renewals.push(() => store.replace(names, same, same, route.unknownTtl + route.ttl))
    passed.push(id)
    id = id.slice(0, 2) + digest(`redirect\n${id}`).slice(2)

    const isRetry = isSameCaller(record, identity as Identity) && record.fingerprint === fingerprint
    if (isRetry ? next.href === here.href : next.pathname === here.pathname && next.search === here.search) {
      await Promise.all(renewals.map((renew) => renew()))
      return { id, passed }
    }
    const found = isRetry ? 0 : await store.read(id)
    if (!found) break
    bytes = found
    record = decodeRecord(found)
  }
  return undefined
}

function urlOf({ headers, target }: Outgoing): URL | null {
  const scheme = headerValues(headers, 'x-forwarded-proto')[0] === 'https' ? 'https' : 'http'
  return URL.parse(target[0] === '/' ? `${scheme}://${headerValues(headers, 'host')[0] || 'host'}${target}` : target)
}
