//! The one way in from the machine's own network, for a browser: a port on its loopback, joined to
//! one inside by a socket in the state directory, which both sides see.

use std::io;
use std::net::{Ipv4Addr, SocketAddr};
use std::path::PathBuf;

use anyhow::{Context, Result};
use tokio::io::copy_bidirectional;
use tokio::net::{TcpListener, TcpStream, UnixListener, UnixStream};

use super::Sandbox;

/// Listens on this port if it is free, and else on any.
pub(super) async fn open_outside(sandbox: &Sandbox, port: u16) -> io::Result<SocketAddr> {
    let listener = match TcpListener::bind((Ipv4Addr::LOCALHOST, port)).await {
        Err(_) => TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await?,
        Ok(listener) => listener,
    };
    let (address, socket) = (listener.local_addr()?, sandbox.door_socket());
    tokio::spawn(async move {
        while let Ok((mut visitor, _)) = listener.accept().await {
            let inwards = UnixStream::connect(socket.clone());
            tokio::spawn(
                async move { copy_bidirectional(&mut visitor, &mut inwards.await?).await },
            );
        }
    });
    Ok(address)
}

impl Sandbox {
    /// Leads the door to this address inside, and returns its own.
    pub fn lead_door_to(&self, target: SocketAddr) -> Result<SocketAddr> {
        let outside = self.door.context("this sandbox has no door")?;
        let listener = UnixListener::bind(self.door_socket())?;
        tokio::spawn(async move {
            while let Ok((mut visitor, _)) = listener.accept().await {
                let onwards = TcpStream::connect(target);
                tokio::spawn(
                    async move { copy_bidirectional(&mut visitor, &mut onwards.await?).await },
                );
            }
        });
        Ok(outside)
    }

    fn door_socket(&self) -> PathBuf {
        self.state_dir.join("door")
    }
}
