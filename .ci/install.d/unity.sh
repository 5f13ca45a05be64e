# Blender makes the meshes; the .NET SDK builds and runs the Unity project's C#.
if ! command -v blender >/dev/null; then
  apt-get update -qq
  DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends blender >/dev/null
fi
if ! command -v dotnet >/dev/null; then
  micromamba create -y -q -p /opt/dotnet -c conda-forge dotnet-sdk=8
  ln -sf /opt/dotnet/lib/dotnet/dotnet /usr/local/bin/dotnet
fi
