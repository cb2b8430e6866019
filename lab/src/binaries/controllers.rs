//! Where the real Cluster API, CAPZ and Azure Service Operator come from.

use std::path::PathBuf;

use crate::{Controllers, Error, Options};

pub struct ControllerFiles {
    /// Holds components files (`*.yaml`) and, for each of their Deployments, an executable of its name.
    pub folder: PathBuf,
    /// The program that takes the place of the folder's `capz-controller-manager`.
    pub capz: Option<PathBuf>,
    /// For the report: the file that `capz` is, or the image that it came from.
    pub capz_origin: Option<String>,
}

impl ControllerFiles {
    /// Gives none under the stand-in.
    pub async fn obtain(options: &Options) -> Result<Option<Self>, Error> {
        Ok(match &options.controllers {
            Controllers::StandIn => None,
            Controllers::Real => return Err(Error::Usage("name a folder in --controllers".into())),
            Controllers::Folder(folder) => Some(Self {
                folder: folder.clone(),
                capz: options.capz.clone(),
                capz_origin: (options.capz.as_ref()).map(|capz| capz.display().to_string()),
            }),
        })
    }
}
