import { digest } from '../base/digest.js'
import { headerValues } from '../base/headers.js'
import type { RequestView } from './view.js'

// How format 1 derived the default caller. Its records are named and compared by this, so it can never change.

const IDENTITY_HEADER =
  /auth|cookie|token|key|secret|session|tenant|account|user|customer|consumer|client-id|org|email|identity|principal|jwt|oidc|cert/i
const IP_ADDRESS = /^\[|^[\d.]+$/

export function format1Caller({ headers, route }: RequestView): string {
  const lines: [name: string, value: string][] = []
  for (let i = 0; i < headers.length; i += 2) {
    if (!IDENTITY_HEADER.test(headers[i] as string)) continue
    const name = (headers[i] as string).toLowerCase()
    if (name !== 'user-agent' && !route.keyHeaders.includes(name)) lines.push([name, headers[i + 1] as string])
  }
  let caller = hostName(headerValues(headers, 'host')[0] ?? '')
  for (const [name, value] of lines.sort(byName)) caller += `\n${name}:${value}`
  return caller
}

export function defaultCallerDigest(key: string, caller: string): string {
  return digest(`default\n${key}\n${caller}`)
}

export function byName([a]: [string, string], [b]: [string, string]): number {
  return a === b ? 0 : a < b ? -1 : 1
}

/** Without the port. Empty for an IP address, which differs from one instance to the next. */
export function hostName(host: string): string {
  const colon = host.indexOf(':')
  const name = colon < 0 ? host : host.slice(0, colon)
  if (IP_ADDRESS.test(name)) return ''
  return (name.endsWith('.') ? name.slice(0, -1) : name).toLowerCase()
}
