// These lists decide only between a replay and a refusal, so they can be changed without running anything twice.

/** `volatile` differs between attempts of one request, and `identity` may say who is asking. */
export type HeaderKind = 'volatile' | 'identity' | 'other'

const anyOf = (patterns: string): string => patterns.trim().split(/\s+/).join('|')

const TRACING = `
  traceparent tracestate baggage b3 x-b3-(traceid|spanid|parentspanid|sampled|flags) x-cloud-trace-context sentry-trace newrelic x-newrelic-(id|transaction)
  x-datadog-(parent-id|sampling-priority|origin|tags) elastic-apm-traceparent x-ot-span-context grpc-trace-bin
  sw8(-correlation|-x)? x-instana-[tsl] x-dynatrace request-context correlation-context`
const REQUEST_IDS = `
  (.*-)?(request(-log)?|req|correlation|trace|span|invocation)-?id cf-ray x-amz-cf-id x-varnish x-azure-ref x-arr-log-id
  x-vercel-id x-unique-id postman-token`
const RETRY_COUNTS = `
  (.*-)?(retry|retries|retried|attempts?)(-?(count|num|number|attempt|reason))? .*-receive-count
  x-(cloudtasks|appengine)-task(retry(count|reason)|executioncount|previousresponse|eta) amz-sdk-request x-request-timeout grpc-timeout
  x-envoy-(expected-rq-timeout-ms|is-timeout-retry)`
const DATES = '(.*-)?(date|timestamp|request-time) x-(request|queue)-start'
const HOPS = `
  via cdn-loop x-(original-)?forwarded-(for|port|proto|scheme|server|ssl) x-scheme (.*-)?(real|client|connecting|user)-?ip
  x-envoy-(external-address|internal|peer-metadata(-id)?) cf-(visitor|ipcountry) cloudfront-forwarded-proto
  cloudfront-viewer-(address|asn|country.*|city|latitude|longitude|postal-code|time-zone|metro-code|http-version|tls)
  x-(client|real)-port x-azure-(socketip|requestchain) x-served-by x-timer total-route-time connect-time
  connection keep-alive proxy-connection te trailer transfer-encoding upgrade http2-settings expect`
const NEGOTIATION = `
  accept(-(charset|encoding|language))? content-(type|length|encoding) cache-control pragma priority
  upgrade-insecure-requests`
const USER_AGENTS = `
  (.*-)?user-agent x-stripe-client-telemetry sec-ch-ua.* sec-fetch-.*
  x-stainless-(lang|package-version|os|arch|runtime|runtime-version|async|timeout|read-timeout)`
const CSRF = '(?!.*(sess|user)).*[cx]srf.* .*requestverificationtoken'
const KEYS = '(x-)?idempotency-key'

const VOLATILE = new RegExp(
  `^(${[TRACING, REQUEST_IDS, RETRY_COUNTS, DATES, HOPS, NEGOTIATION, USER_AGENTS, CSRF, KEYS].map(anyOf).join('|')})$`,
)

const IDENTITY = new RegExp(
  anyOf(`
    auth cookie token key secret passw credential session login jwt oidc saml cert subject tls-client
    client-?(id|name|fingerprint|serial|$) ssl- masquerad employee staff domain ^from$ identity principal user member owner actor caller email customer consumer subscri account
    sudo impersonat behalf (act|acting|run|switch)-?as assume role tenant org realm team group company business partner
    merchant seller vendor shop store site workspace project app wallet profile remote-
    (^|-)(dn|cn|san|sub|uid|upn|host)(-|$)`),
)

const ANALYTICS_COOKIES = `
  _ga(_.*)? _gid _gat(_.*)? _gac_.* _gcl_.* __utm. __ga?[dp][si] _fb[pc] _uet[sv]id _clck _clsk _hj.* _pk_.* __hs(tc|sc|src)
  hubspotutk ajs_anonymous_id amp_(mktg_)?[0-9a-f]{6,}(_.*)? mp_.*_mixpanel ph_.*_posthog _dd_s _ym_.* _ttp _pin_unauth _scid _rdt_uuid
  ai_(session|user) optanon(consent|alertboxclosed) __stripe_[ms]id _shopify_[sy]`
const LOAD_BALANCER_COOKIES = String.raw`
  awsalb(tg)?(cors)? awsalbapp-\d+ awselb(cors)? gclb gcilb arraffinity(samesite)? applicationgatewayaffinity(cors)?
  aslbsa(cors)? bigipserver.* serverid srv_id routeid ingresscookie __cf_bm __cflb __cfruid _cfuvid cf_clearance
  ak_bmsc bm_(sv|sz|mi) _abck incap_ses_.* visid_incap_.* nlbi_.*`
const VOLATILE_COOKIE = new RegExp(
  `^(${[ANALYTICS_COOKIES, LOAD_BALANCER_COOKIES, CSRF, '.*antiforgery.*'].map(anyOf).join('|')})$`,
  'i',
)

/** No known name is longer. It keeps the patterns quick on names made to slow them. */
const LONGEST_KNOWN = 100

const MOST_REMEMBERED = 1000
const kinds = new Map<string, HeaderKind>()

export function kindOfHeader(lowerName: string): HeaderKind {
  if (lowerName.length > LONGEST_KNOWN) return 'identity'
  let kind = kinds.get(lowerName)
  if (!kind) {
    // CGI servers read "_" as "-".
    const name = lowerName.replaceAll('_', '-')
    kind = VOLATILE.test(name) ? 'volatile' : IDENTITY.test(name) ? 'identity' : 'other'
    if (kinds.size === MOST_REMEMBERED) kinds.clear()
    kinds.set(lowerName, kind)
  }
  return kind
}

/** Analytics, load-balancer and CSRF cookies. */
export function isVolatileCookie(name: string): boolean {
  return name.length <= LONGEST_KNOWN && VOLATILE_COOKIE.test(name)
}
