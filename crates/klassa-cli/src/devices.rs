//! The `devices` subcommand.

use std::io::{self, Write};

use klassa::Device;

pub fn print_devices() -> anyhow::Result<()> {
    let auto_adapter = Device::Auto.adapter().ok();
    let mut stdout = io::stdout();
    for adapter in Device::available() {
        let annotation = match adapter.software {
            true => "  (software: slower than the CPU backends)",
            false if auto_adapter.as_ref() == Some(&adapter) => "  (auto)",
            false => "",
        };
        writeln!(stdout, "{:8} {}{annotation}", adapter.device, adapter.name)?;
    }
    for adapter in Device::other_adapters() {
        let annotation = if adapter.software { "software, not selected" } else { "not selected" };
        writeln!(stdout, "{:8} {}  ({annotation})", "-", adapter.name)?;
    }
    Ok(())
}
