import { digest } from '../digest.js'
import { headerValues } from '../headers.js'
import { byName, hostName, type Trait } from './caller.js'
import type { RequestView } from './view.js'

// How format 1 derived the default caller. Its records are named and compared by this, so it can never change.

const IDENTITY_HEADER =
  /auth|cookie|token|key|secret|session|tenant|account|user|customer|consumer|client-id|org|email|identity|principal|jwt|oidc|cert/i

export function format1Caller({ headers, route }: RequestView): string {
  const lines: Trait[] = []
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
