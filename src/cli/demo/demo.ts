import { mkdtempSync, rmSync, writeFileSync } from 'node:fs'
import { tmpdir } from 'node:os'
import { join } from 'node:path'
import { pino } from 'pino'
import { startGateway } from '../../app/gateway.js'
import { formatAddress } from '../../base/address.js'
import { parseListen } from '../../config/address.js'
import { loadConfig } from '../../config/load.js'
import { print, stopSignal, table } from '../terminal.js'
import { OPENING_BALANCE, startBank } from './bank.js'
import { EXPERIMENTS, measure } from './experiments.js'

const RULES = `routes:
  - match: POST /accounts/:id/debit
    lock: ["account:{path.id}"]
`

export async function demo(bankAddress: string | undefined): Promise<number> {
  const bank = await startBank(parseListen(bankAddress ?? '0'))
  if (bankAddress !== undefined) {
    await print(`The toy bank is listening on ${formatAddress(parseListen(bankAddress))}\n`)
    await stopSignal()
    return 0
  }

  const folder = mkdtempSync(join(tmpdir(), 'oncegate-demo-'))
  try {
    const file = join(folder, 'oncegate.yaml')
    const settings = {
      upstream: bank.url,
      listen: 0,
      admin: { listen: 0 },
      store: { url: `file:${folder}`, timeout: '5s' },
    }
    const lines = Object.entries(settings).map(([name, value]) => `${name}: ${JSON.stringify(value)}\n`)
    writeFileSync(file, lines.join('') + RULES)
    const gateway = await startGateway(loadConfig({ file, overrides: [], env: {} }), pino({ level: 'error' }), false)

    const rows = [['Balance after', 'intended', 'without Oncegate', 'with Oncegate']]
    let isRight = true
    for (const experiment of EXPERIMENTS) {
      const without = await measure(experiment, bank.url, bank.url)
      const guarded = await measure(experiment, `http://${formatAddress(gateway.address)}`, bank.url)
      isRight &&= guarded === experiment.intended
      rows.push([experiment.title, ...[experiment.intended, without, guarded].map(String)])
    }
    await gateway.drain()
    await print(`A toy bank checks a balance, then changes it. Each account starts with ${OPENING_BALANCE}.\n\n`)
    await print(`${table(rows)}\nThe bank was not changed. The gateway had one rule:\n\n${RULES}`)
    return isRight ? 0 : 1
  } finally {
    rmSync(folder, { recursive: true, force: true })
  }
}
