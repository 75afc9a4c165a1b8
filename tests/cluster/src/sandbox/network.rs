//! Gives the new namespace its addresses. It has only a loopback device, and no route out.

use anyhow::Result;

#[cfg(target_os = "linux")]
pub(super) fn set_up() -> Result<()> {
    use crate::addresses::{HOST, POD_GATEWAY, POD_PREFIX_LENGTH};

    const LOOPBACK: u32 = 1;

    let runtime = tokio::runtime::Builder::new_current_thread()
        .enable_io()
        .build()?;
    runtime.block_on(async {
        let (connection, netlink, _) = rtnetlink::new_connection()?;
        tokio::spawn(connection);
        let up = rtnetlink::LinkUnspec::new_with_index(LOOPBACK).up().build();
        netlink.link().set(up).execute().await?;
        // On a loopback device the whole prefix is local, so any pod address can be bound.
        for (address, prefix_length) in [(HOST, 32), (POD_GATEWAY, POD_PREFIX_LENGTH)] {
            let add = netlink
                .address()
                .add(LOOPBACK, address.into(), prefix_length);
            add.execute().await?;
        }
        Ok(())
    })
}

#[cfg(not(target_os = "linux"))]
pub(super) fn set_up() -> Result<()> {
    anyhow::bail!("network namespaces need Linux")
}
