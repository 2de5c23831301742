import { configSchema, createCore, resolveRoutes, Store } from './product.js'
import { randomFrom } from './random.js'
import { Link, Server } from './store.js'
import { Process, Time } from './time.js'
import { Upstream } from './upstream.js'
import { Verdict } from './verdict.js'

const LEASE = 1000
const LOCKS = ['account:{header.X-From}', 'account:{header.X-To}']

function variant(deadline, wait, encryptionKeys) {
  const written = configSchema.parse({
    store: { timeout: '200ms', lease: `${LEASE}ms`, encryptionKeys },
    defaults: { timeout: '1s', deadline: `${deadline}ms`, lockWait: '600ms', wait, maxStoredResponse: 1000 },
    routes: ['block', 'retry'].flatMap((onUnknown) => [
      { match: `/plain/${onUnknown}`, onUnknown },
      { match: `/locked/${onUnknown}`, onUnknown, lock: LOCKS },
    ]),
  })
  const config = { ...written, routes: resolveRoutes(written, 'http://api.test') }
  return { config, settings: { deadline, lease: LEASE } }
}

// A long deadline shows keys that read as running when nobody is running them.
const VARIANTS = [
  variant(2000, '0s', []),
  variant(2000, '800ms', []),
  variant(12_000, '0s', []),
  variant(12_000, '800ms', [Buffer.alloc(32, 7).toString('base64')]),
]

/** Several real gateway cores, a store and an upstream, on simulated time. */
export class World {
  time = new Time()
  orders = []
  isCalm = false
  #started = 0

  /** `trace` is given a line for everything that happens, and `counts` tallies it across histories. */
  constructor(seed, counts, trace) {
    this.random = randomFrom(seed)
    Object.assign(this, this.random.pick(VARIANTS), { counts, trace })
    // With no faults in the gateways or the store, every doubt must have its cause in the upstream.
    this.isGentle = this.random.chance(0.2)
    this.verdict = new Verdict(this)
    this.server = new Server(this)
    this.upstream = new Upstream(this)
    this.gateways = Array.from({ length: this.random.between(2, 3) }, () => this.#startGateway())
  }

  note(text) {
    this.trace?.(`${String(this.time.now).padStart(6)}  ${text}`)
  }

  count(name) {
    this.counts.set(name, (this.counts.get(name) ?? 0) + 1)
  }

  /** Kills a gateway, and starts another in its place. */
  replace(index) {
    const old = this.gateways[index]
    this.note(`${old.name} crashes`)
    old.isDead = true
    this.server.links.delete(old.link)
    for (const listener of old.onDeath) listener()
    this.gateways[index] = this.#startGateway()
  }

  #startGateway() {
    const { config, time, random } = this
    const gateway = Object.assign(new Process(time, random), { name: `gateway ${++this.#started}`, onDeath: [] })
    const { clock } = gateway
    const report = (event) => {
      if (event.type === 'bug') this.verdict.fail('no bugs', event.error?.stack ?? event.error)
      if (event.type === 'store-recovered') this.note(`${gateway.name} has written back ${event.restored} keys`)
    }
    gateway.link = new Link(this, gateway, config.store.timeout)
    const store = new Store(gateway.link, config.store.timeout, clock)
    gateway.core = createCore(config, { store, upstream: this.upstream.adapterFor(gateway), clock, report })
    gateway.started = new Promise((resolve) => gateway.after(0, () => resolve(gateway.core.start())))
    return gateway
  }
}
