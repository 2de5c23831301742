import { type HeaderLines, headerTokens, headerValues, withoutHeader } from '../base/headers.js'
import type { Config } from '../config/types.js'

type Cors = Config['cors']

function allowedOrigin(cors: Cors, request: HeaderLines): string | undefined {
  const [origin] = headerValues(request, 'origin')
  if (!cors || origin === undefined) return undefined
  return cors.origins.includes(origin) ? origin : cors.origins.find((listed) => listed === '*')
}

/** The lines that let a listed origin read one of the gateway's own answers. */
export function corsLines(cors: Cors, request: HeaderLines): HeaderLines {
  const origin = allowedOrigin(cors, request)
  if (!origin) return cors ? ['Vary', 'Origin'] : []
  return [
    ...['Vary', 'Origin', 'Access-Control-Allow-Origin', origin],
    ...(origin === '*' ? [] : ['Access-Control-Allow-Credentials', 'true']),
    ...['Access-Control-Expose-Headers', 'Oncegate-Id, Retry-After, Stripe-Should-Retry, X-Should-Retry'],
  ]
}

/** The method that a listed origin's preflight asks about. */
export function preflightMethod(cors: Cors, request: HeaderLines): string | undefined {
  return allowedOrigin(cors, request) && headerValues(request, 'access-control-request-method')[0]
}

/** An upstream that knows nothing of keys would make the browser refuse to send one. */
export function allowingHeaders(response: HeaderLines, names: string[]): HeaderLines {
  const allowed = headerTokens(response, 'access-control-allow-headers')
  const missing = names.filter((name) => !allowed.includes(name))
  if (missing.length === 0) return response
  const value = [...headerValues(response, 'access-control-allow-headers'), ...missing].join(', ')
  return [...withoutHeader(response, 'access-control-allow-headers'), 'Access-Control-Allow-Headers', value]
}
